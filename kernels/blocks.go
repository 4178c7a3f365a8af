package kernels

// blockOperations are those of a Device that only some architectures' blocks need.
type blockOperations interface{}
