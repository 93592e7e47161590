#include "mpi/link.h"

#include <mpi.h>
#include <stddef.h>

static bool start(int *rank, int *count) {
    int threading;
    return MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) == MPI_SUCCESS &&
           threading >= MPI_THREAD_SERIALIZED &&
           MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN) == MPI_SUCCESS &&
           MPI_Comm_rank(MPI_COMM_WORLD, rank) == MPI_SUCCESS && MPI_Comm_size(MPI_COMM_WORLD, count) == MPI_SUCCESS;
}

static bool probe(Envelope *envelope) {
    int found = 0;
    MPI_Status status;
    // A probe reads the network only after it has looked, so it takes a second one to see what has just come.
    for (int look = 0; look < 2 && !found; look++)
        if (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status) != MPI_SUCCESS)
            return false;
    if (!found)
        return false;
    *envelope = (Envelope){.peer = status.MPI_SOURCE, .tag = status.MPI_TAG};
    return MPI_Get_count(&status, MPI_BYTE, &envelope->size) == MPI_SUCCESS;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): has_finished completes the requests.
static Transfer *send(Envelope envelope, const void *bytes) {
    MPI_Request request;
    int status = MPI_Isend(bytes, envelope.size, MPI_BYTE, envelope.peer, envelope.tag, MPI_COMM_WORLD, &request);
    return status == MPI_SUCCESS ? (Transfer *)request : NULL;
}

static Transfer *receive(Envelope envelope, void *bytes) {
    MPI_Request request;
    int status = MPI_Irecv(bytes, envelope.size, MPI_BYTE, envelope.peer, envelope.tag, MPI_COMM_WORLD, &request);
    return status == MPI_SUCCESS ? (Transfer *)request : NULL;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static bool has_finished(Transfer **transfer) {
    MPI_Request request = (MPI_Request)*transfer;
    int finished = 0;
    if (!request || MPI_Test(&request, &finished, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        *transfer = NULL;
        return false;
    }
    return finished;
}

static void stop(void) {
    MPI_Finalize();
}

__attribute__((visibility("default"))) const Link inlay_link_1 = {start, probe, send, receive, has_finished, stop};
