"""The playground: one page, served on 127.0.0.1, whose training is done by the real engine."""
