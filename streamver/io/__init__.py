"""Files and processes: audio in, archives in and out, atomic writes, worker pools."""
