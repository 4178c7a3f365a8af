package cases

var sdpaOperations []operationCases
