"""Gradient descent with optax: scanned over minibatches and epochs, vmapped over trials."""
