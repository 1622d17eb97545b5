// Mesa's stand-in for a GPU's kernel driver has no fences, and Rusticl aborts without one. These are always signalled.
#include <sys/eventfd.h>

int drmSyncobjExportSyncFile(int device, unsigned handle, int* file) { return (*file = eventfd(1, 0)) < 0; }
int drmSyncobjImportSyncFile(int device, unsigned handle, int file) { return 0; }
