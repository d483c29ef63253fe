package kernels

// The entry points of Task.
const (
	RoundEntry = "ferry_round"
	FoldEntry  = "ferry_fold"
)

// The shapes of their work.
const (
	// StagedBytes is the longest table that a block copies into its shared memory.
	StagedBytes = 16384
	// FoldRanks is the most ranks of a Fold.
	FoldRanks = 8
	// FoldElements is what one of its blocks takes.
	FoldElements = 32
)

// Watch ties a launch to its round, as signals.cuh describes.
type Watch struct{ Rounds, Failed, Abort, Begun, Count, Report, Guard uint64 }

// What a signal stores, as signals.cuh describes.
const (
	SignalRound = iota
	SignalOne
	SignalCredit
	SignalPosted
	SignalTaken
	SignalStamp
)

// Flag is a word that a launch signals, or in which it awaits the round that is Lag before its own. A stamp is the round plus Lag.
type Flag struct {
	Address     uint64
	Lag, Signal uint32
}

// Round is the argument of RoundEntry, as task.cu describes.
type Round struct {
	Watch                                            Watch
	Table, Arrivals                                  uint64
	Bytes, Segments, Tiles, Flags                    uint32
	FirstSignals, FirstWaits, LastSignals, LastWaits uint32
}

// Fold is the argument of FoldEntry.
type Fold struct {
	Watch                 Watch
	Src, Dst              [FoldRanks]uint64
	Elements, Half        uint32
	Ranks, Me             uint32
	Width, Kind, Op, Zero uint32
}
