// Package readme holds the tests of the code in the README and the manual.
package readme
