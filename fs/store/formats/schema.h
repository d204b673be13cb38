#pragma once
#include "store/schema.h"
