package program

import (
	"flag"
	"fmt"
	"io"
	"strings"
)

// Options is an example's own flags.
type Options interface {
	// Define adds the flags to f, and sets them to their defaults.
	Define(f *flag.FlagSet)
	// Check says what is wrong with them, once f is parsed.
	Check(f *flag.FlagSet) error
}

// Common is the flags that every example has.
type Common struct {
	Ranks int
	JSON  bool
}

// Parse reads a command line into o and the result, and checks it.
func Parse(o Options, args []string) (Common, error) {
	var c Common
	f := newFlags(&c, o)
	if err := f.Parse(args); err != nil {
		return c, err
	}
	switch err := o.Check(f); {
	case err != nil:
		return c, err
	case f.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q", f.Arg(0))
	case c.Ranks < 1:
		return c, fmt.Errorf("-ranks is %d, but must be at least 1", c.Ranks)
	}
	return c, nil
}

func newFlags(c *Common, o Options) *flag.FlagSet {
	f := flag.NewFlagSet("", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.IntVar(&c.Ranks, "ranks", 4, "number of goroutine ranks, when no launcher starts the program")
	f.BoolVar(&c.JSON, "json", false, "print the result as one JSON object")
	o.Define(f)
	return f
}

func usage(name string, o Options) string {
	var text strings.Builder
	text.WriteString("usage: " + name + " [flags]\n")
	f := newFlags(new(Common), o)
	f.SetOutput(&text)
	f.PrintDefaults()
	return text.String()
}
