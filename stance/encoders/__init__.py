"""The kinds of encoder that the paper does not use, a file each, and faster ways to run any of them."""
