"""Match the jobs in the driver's log to a program's nodes."""
