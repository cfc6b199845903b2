"""What training makes: the tree, the networks, the calibration, and the file that holds them."""
