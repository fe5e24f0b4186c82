# The paper's Table 4: two Inception_B blocks, and plain convolutions for the other two.
inception_blocks: 2
