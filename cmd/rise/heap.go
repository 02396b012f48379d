package main

import (
	"os"
	"runtime"
)

// collectLessOften lets garbage reach a few tens of megabytes. The server keeps so little alive
// that, by default, the collector would run dozens of times a second under load. The ballast is
// never touched, so it takes no memory itself. Call the result when the server has stopped.
func collectLessOften() (release func()) {
	var ballast []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 48<<20)
	}
	return func() { runtime.KeepAlive(ballast) }
}
