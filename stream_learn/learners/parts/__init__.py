"""What learners share: their contract, the gradient step, class scores and the mixer."""
