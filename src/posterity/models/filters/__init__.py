"""What the models of beliefs that move are built from. The models themselves are in `families`."""
