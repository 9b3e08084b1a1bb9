"""Sweeps of gradient descent: training, judging each trial against the optimum, and choosing among them."""
