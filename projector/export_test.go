package projector

var MostIDsInMemory = &mostIDsInMemory
