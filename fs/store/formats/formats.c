#include "store/formats/formats.h"

extern const struct format miopen_format, pack_format, rocfft_format;

const struct format *const store_formats[] = {&pack_format, &miopen_format, &rocfft_format, NULL};
