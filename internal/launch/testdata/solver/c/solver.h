// The half of the solver that uses MPI itself. Communicators are integer handles.

// Calls MPI_Init, and returns the world.
int solver_init(void);
// Returns whether the thread level is below MPI_THREAD_MULTIPLE.
int solver_is_serial(void);
// Returns the ranks of this one's parity, in descending order.
int solver_half(void);
// Returns the intercommunicator between the two halves.
int solver_bridge(int half);
// Sends to the next rank, with Ferry's lowest tags, and leaves that in flight.
void solver_start_ring(int comm);
// Receives those messages with wildcards, and returns whether they are all that came.
int solver_finish_ring(int comm);
// Returns the sum of x over the communicator.
int solver_sum(int comm, int x);
// Return how many of Ferry's calls were seen, and how many of those were on another thread than MPI_Init's.
int solver_calls(void);
int solver_stray_calls(void);
void solver_finalize(void);
