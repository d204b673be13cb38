/*
 * Which Python environment a command runs in. Each result is its interpreter, which the caller
 * frees, or NULL.
 */
#pragma once

/* For `words` that start with `uv run` or `conda run`, and end with NULL. */
char *venv_of_launcher(char *const *words);

char *venv_active(void);

/* The one that pip installed this program into, which need not be active. */
char *venv_own(void);

char *venv_on_path(void);
