package main

type logCommands struct{}
