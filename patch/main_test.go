package patch_test

import (
	"testing"

	"github.com/ferrycomm/ferry/internal/test/ranktest"
)

func TestMain(m *testing.M) { ranktest.Main(m) }
