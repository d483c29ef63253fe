package mpi

// function is an MPI function that every ABI has.
type function uint8

const (
	fnAbort function = iota
	fnCancel
	fnCommCreateGroup
	fnCommCreateKeyval
	fnCommFree
	fnCommGetAttr
	fnCommGetErrhandler
	fnCommGroup
	fnCommIdup
	fnCommRank
	fnCommSetAttr
	fnCommSetErrhandler
	fnCommSize
	fnCommSplit
	fnCommTestInter
	fnDistGraphCreateAdjacent
	fnErrhandlerFree
	fnErrorString
	fnFinalize
	fnFinalized
	fnGetCount
	fnGroupFree
	fnGroupIncl
	fnIallgather
	fnIallgatherv
	fnIallreduce
	fnIalltoall
	fnIalltoallv
	fnIbarrier
	fnIbcast
	fnIgather
	fnIgatherv
	fnIneighborAlltoallv
	fnInitThread
	fnInitialized
	fnIprobe
	fnIrecv
	fnIscatter
	fnIscatterv
	fnIsend
	fnQueryThread
	fnTest
	fnTestCancelled
	numFunctions
)

var functionNames = [numFunctions]string{
	fnAbort:                   "MPI_Abort",
	fnCancel:                  "MPI_Cancel",
	fnCommCreateGroup:         "MPI_Comm_create_group",
	fnCommCreateKeyval:        "MPI_Comm_create_keyval",
	fnCommFree:                "MPI_Comm_free",
	fnCommGetAttr:             "MPI_Comm_get_attr",
	fnCommGetErrhandler:       "MPI_Comm_get_errhandler",
	fnCommGroup:               "MPI_Comm_group",
	fnCommIdup:                "MPI_Comm_idup",
	fnCommRank:                "MPI_Comm_rank",
	fnCommSetAttr:             "MPI_Comm_set_attr",
	fnCommSetErrhandler:       "MPI_Comm_set_errhandler",
	fnCommSize:                "MPI_Comm_size",
	fnCommSplit:               "MPI_Comm_split",
	fnCommTestInter:           "MPI_Comm_test_inter",
	fnDistGraphCreateAdjacent: "MPI_Dist_graph_create_adjacent",
	fnErrhandlerFree:          "MPI_Errhandler_free",
	fnErrorString:             "MPI_Error_string",
	fnFinalize:                "MPI_Finalize",
	fnFinalized:               "MPI_Finalized",
	fnGetCount:                "MPI_Get_count",
	fnGroupFree:               "MPI_Group_free",
	fnGroupIncl:               "MPI_Group_incl",
	fnIallgather:              "MPI_Iallgather",
	fnIallgatherv:             "MPI_Iallgatherv",
	fnIallreduce:              "MPI_Iallreduce",
	fnIalltoall:               "MPI_Ialltoall",
	fnIalltoallv:              "MPI_Ialltoallv",
	fnIbarrier:                "MPI_Ibarrier",
	fnIbcast:                  "MPI_Ibcast",
	fnIgather:                 "MPI_Igather",
	fnIgatherv:                "MPI_Igatherv",
	fnIneighborAlltoallv:      "MPI_Ineighbor_alltoallv",
	fnInitThread:              "MPI_Init_thread",
	fnInitialized:             "MPI_Initialized",
	fnIprobe:                  "MPI_Iprobe",
	fnIrecv:                   "MPI_Irecv",
	fnIscatter:                "MPI_Iscatter",
	fnIscatterv:               "MPI_Iscatterv",
	fnIsend:                   "MPI_Isend",
	fnQueryThread:             "MPI_Query_thread",
	fnTest:                    "MPI_Test",
	fnTestCancelled:           "MPI_Test_cancelled",
}

func (f function) String() string { return functionNames[f] }
