package device

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// param is a kernel's parameter, as its PTX declares it.
type param struct {
	class       byte // 'f' for a float, 'u' or 's' for an integer, 'b' for plain bits
	size, align int
}

var (
	ptxProse = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"[^"\n]*"`) // comments and strings
	ptxEntry = regexp.MustCompile(`\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?`)
	ptxParam = regexp.MustCompile(`(?s)^\s*\.param\s*(?:\.align\s+(\d+)\s*)?\.([bfus])(\d+)\b.*?(?:\[(\d+)\])?\s*$`)
)

// parseEntries returns the parameters of each kernel in valid PTX.
func parseEntries(ptx string) (map[string][]param, error) {
	entries := map[string][]param{}
	for _, entry := range ptxEntry.FindAllStringSubmatch(ptxProse.ReplaceAllString(ptx, " "), -1) {
		var params []param
		for text := range strings.SplitSeq(entry[2], ",") {
			if strings.TrimSpace(text) == "" {
				continue
			}
			m := ptxParam.FindStringSubmatch(text)
			if m == nil {
				return nil, fmt.Errorf("kernel %s: the parameter %q is not supported", entry[1], strings.TrimSpace(text))
			}
			size := number(m[3], 8) / 8
			params = append(params, param{m[2][0], size * number(m[4], 1), max(1, number(m[1], size))})
		}
		entries[entry[1]] = params
	}
	return entries, nil
}

func number(digits string, absent int) int {
	if n, err := strconv.Atoi(digits); err == nil {
		return n
	}
	return absent
}
