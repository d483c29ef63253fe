module github.com/ferrycomm/ferry

go 1.25.0

require (
	github.com/stretchr/testify v1.11.1 // indirect
	golang.org/x/sys v0.46.0 // indirect
	pgregory.net/rapid v1.2.0 // indirect
)
