package cases

func deviceCases(l *list) {}
