"""What is to be fitted: validated settings, their grid of trials, and the row weights of splits and resamples."""
