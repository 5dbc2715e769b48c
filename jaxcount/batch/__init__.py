"""Many datasets: chunks, threads and executors."""
