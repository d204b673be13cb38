/* Which Python environment a command runs in. Each result is its interpreter, or NULL. */
#pragma once

/* For `words` that start with `uv run` or `conda run`, and end with NULL. The caller frees it. */
char *venv_of_launcher(char *const *words);

/* That of the active environment, else the one on PATH. The caller frees it. */
char *venv_active(void);
