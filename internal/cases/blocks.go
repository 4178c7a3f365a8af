package cases

var blockOperations []operationCases
