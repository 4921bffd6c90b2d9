"""Stage 3: run the tape on batches of rows."""
