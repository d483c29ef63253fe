package op_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferrycomm/ferry/op"
)

func TestNames(t *testing.T) {
	all := []op.Op{op.Replace, op.Sum, op.Prod, op.Min, op.Max, op.AbsMax, op.And, op.Or, op.Xor, op.Xor + 1}
	assert.Equal(t, "[Replace Sum Prod Min Max AbsMax And Or Xor Op(9)]", fmt.Sprintf("%v", all))
}
