"""What is computed: the torch modules, and the bundle that stores them."""
