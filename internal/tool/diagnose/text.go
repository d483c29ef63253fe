package diagnose

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
)

// Text returns the report for people. Unless all is set, its length does not grow with the job.
func (r *Report) Text(all bool) string {
	t := &text{Report: r, all: all}
	t.columns = tabwriter.NewWriter(&t.out, 0, 0, 2, ' ', 0)
	t.heading()
	t.nodes()
	t.routes()
	if len(r.Advice) > 0 {
		t.line("\nFor more speed:")
	}
	for _, a := range r.Advice {
		t.line("- %s", wrap(a.Text, "\n  "))
	}
	_ = t.columns.Flush() // a Builder takes everything
	return t.out.String()
}

type text struct {
	*Report
	all     bool
	out     strings.Builder
	columns *tabwriter.Writer
}

func (t *text) line(format string, args ...any) { _, _ = fmt.Fprintf(t.columns, format+"\n", args...) }

// shown returns how many of n things to show.
func (t *text) shown(n, most int) int {
	if t.all {
		return n
	}
	return min(n, most)
}

// list joins the first few of n things.
func (t *text) list(n, most int, thing func(i int) string) string {
	names := make([]string, t.shown(n, most))
	for i := range names {
		names[i] = thing(i)
	}
	if len(names) < n {
		return fmt.Sprintf("%s and %d more", strings.Join(names, " "), n-len(names))
	}
	return strings.Join(names, " ")
}

func (t *text) heading() {
	t.line("ferry:\t%v", t.Version)
	t.line("ranks:\t%d (%s) on %s", len(t.Ranks), strings.TrimSuffix(t.Launch+", from "+t.Launcher, ", from "), count(len(t.Nodes), "node"))
	if t.Forced != "" {
		t.line("route:\t%s (forced)", t.Forced)
	}
	m := t.MPI
	job := strings.TrimSuffix("a job under "+m.Mpirun, " under ")
	switch {
	case m.Error != "":
		t.line("MPI:\t%s", wrap("not in use, and "+job+" would have none: "+m.Error, "\n\t"))
	case m.CUDA == nil:
		t.line("MPI:\tnot in use; %s would load %s, with the %s ABI\n\t%s", job, m.Name, m.ABI, m.Path)
		t.line("\tOnly a running MPI tells its thread level and CUDA support: start this command with the launcher.")
	default:
		t.line("MPI:\t%s, with the %s ABI, at thread level %s\n\t%s", m.Name, m.ABI, m.Threads, m.Path)
		if m.PML != "" {
			t.line("\tmessages go by %s", m.PML)
		}
		t.line("\t%s: %s", map[bool]string{true: "CUDA-aware", false: "not CUDA-aware"}[m.CUDA.Aware], m.CUDA.Reason)
		if len(m.CUDA.Evidence) > 0 {
			t.line("\t%s", strings.Join(m.CUDA.Evidence, ", and "))
		}
	}
	if t.NCCL.Error != "" {
		t.line("NCCL:\t%s", wrap("none: "+t.NCCL.Error, "\n\t"))
	} else {
		t.line("NCCL:\t%s", t.NCCL.Version)
	}
}

// nodes shows each node and its ranks. In a large job, one stands for all that are like it.
func (t *text) nodes() {
	residents := make([][]Rank, len(t.Nodes))
	for _, rank := range t.Ranks {
		residents[rank.Node] = append(residents[rank.Node], rank)
	}
	var kinds [][]int
	index := map[string]int{}
	for node := range t.Nodes {
		kind := fmt.Sprint(node)
		if !t.all && len(t.Ranks) > few {
			kind = likeness(t.Nodes[node], residents[node])
		}
		if _, known := index[kind]; !known {
			index[kind], kinds = len(kinds), append(kinds, nil)
		}
		kinds[index[kind]] = append(kinds[index[kind]], node)
	}
	shown := len(kinds)
	if len(t.Ranks) > few {
		shown = t.shown(shown, 4)
	}
	for _, alike := range kinds[:shown] {
		t.node(alike, residents[alike[0]])
	}
	if shown < len(kinds) {
		t.line("\nThere are %s of node; -all shows them.", count(len(kinds)-shown, "more kind"))
	}
}

// likeness is the same for nodes that differ only in names and numbers.
func likeness(n Node, ranks []Rank) string {
	var b strings.Builder
	fmt.Fprintln(&b, n.Driver, n.CUDA, n.NoGPU)
	for _, g := range n.GPUs {
		fmt.Fprintln(&b, g.Name, g.Bytes)
	}
	for _, rank := range ranks {
		fmt.Fprintln(&b, rank.device(), rank.Visible, rank.Cores)
	}
	return b.String()
}

func (r Rank) device() string {
	if r.GPU != nil {
		return fmt.Sprint("GPU ", *r.GPU)
	}
	return r.Device
}

func (t *text) node(alike []int, ranks []Rank) {
	n, others := t.Nodes[alike[0]], alike[1:]
	t.line("\nnode %d: %s", alike[0], n.Name)
	if len(others) > 0 {
		t.line("  like it: %s", t.list(len(others), 3, func(i int) string { return t.Nodes[others[i]].Name }))
	}
	if n.CUDA != "" {
		t.line("  driver %s, for CUDA up to %s", cmp.Or(n.Driver, "of unknown version"), n.CUDA)
	}
	if n.NoGPU != "" {
		t.line("  no GPU: %s", n.NoGPU)
	}
	for i, g := range n.GPUs[:t.shown(len(n.GPUs), few)] {
		t.line("  GPU %d: %s, %.1f GiB, compute capability %s, %s", i, g.Name, float64(g.Bytes)/(1<<30), g.Capability, g.UUID)
	}
	t.line("  rank\tdevice\tsees GPUs\tcores")
	shown := t.shown(len(ranks), few)
	for _, rank := range ranks[:shown] {
		t.line("  %d\t%s\t%s\t%s", rank.Rank, rank.device(), cmp.Or(strings.Trim(fmt.Sprint(rank.Visible), "[]"), "-"), cmp.Or(rank.Cores, "-"))
	}
	if shown < len(ranks) {
		t.line("  and %d more; -all shows them", len(ranks)-shown)
	}
}

func (t *text) routes() {
	tried, kinds := map[string]int{}, map[string]int{}
	for _, r := range t.Routes {
		tried[r.Memory] += len(r.Pairs)
		kinds[r.Memory+r.where()]++
	}
	t.line("\nmemory\tpairs\twhere\troute")
	shown := t.shown(len(t.Routes), few)
	for _, r := range t.Routes[:shown] {
		t.line("%s\t%d\t%s\t%s: %s", r.Memory, len(r.Pairs), r.where(), r.Route, r.Reason)
		if t.all && len(r.Pairs) > 0 || kinds[r.Memory+r.where()] > 1 {
			t.line("\t\t\t%s", wrap(t.list(len(r.Pairs), 8, func(i int) string { return fmt.Sprintf("%d>%d", r.Pairs[i][0], r.Pairs[i][1]) }), "\n\t\t\t"))
		}
	}
	if shown < len(t.Routes) {
		t.line("and %d more; -all shows them", len(t.Routes)-shown)
	}
	if n, pairs := tried["host"], len(t.Ranks)*(len(t.Ranks)-1); 0 < n && n < pairs {
		t.line("These are %d of the %d pairs; -all tries every one.", n, pairs)
	}
}

// count returns "1 node" or "2 nodes".
func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}

// wrap breaks a paragraph into lines.
func wrap(paragraph, newline string) string {
	const width = 100
	var b strings.Builder
	used := 0
	for word := range strings.FieldsSeq(paragraph) {
		if used > 0 && used+1+len(word) > width {
			b.WriteString(newline)
			used = 0
		} else if used > 0 {
			b.WriteByte(' ')
			used++
		}
		b.WriteString(word)
		used += len(word)
	}
	return b.String()
}
