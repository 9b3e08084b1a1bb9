"""Where work runs: devices, threads, processes, blocks of rows and chunks of trials. No statistics live here."""
