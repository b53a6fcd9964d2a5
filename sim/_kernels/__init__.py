"""What each ovxlib op means, in plain NumPy. An axis is `~axis` here, and a list `[::-1]`."""
