// Draws the `view` that Python sends, and sends back each `action`. Text is never parsed as markup.

const DOUBLE_CLICK_MS = 500;
const PATIENCE_MS = 4000;
const NO_ANSWER =
  "Python has not answered yet. It may be busy. If the kernel was restarted, run this cell again.";

function h(tag, attributes = {}, ...children) {
  const made = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== false && value != null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

// `data-key` lets a control keep the focus when it is drawn again.
const button = (key, text, onclick, more = {}) =>
  h("button", { type: "button", "data-key": key, onclick, ...more }, text);
const muted = (...text) => h("span", { class: "ft-muted" }, ...text);
const line = (...parts) => h("div", { class: "ft-line" }, ...parts);
const sum = (counts) => counts.reduce((a, b) => a + b, 0);

function outline(view, send) {
  const indent = Math.min(14, 170 / Math.max(...view.rows.map((row) => row.depth)));
  const rows = view.rows.map((row, place) => {
    const { node, open } = row;
    const inner = row.leaves > 1;
    const fold = (open) => send({ do: "fold", node, open });
    const select = (to) => {
      rows[to]?.focus();
      if (rows[to]) send({ do: "select", node: view.rows[to].node });
    };
    const parent = () => view.rows.findLastIndex((r, i) => i < place && r.depth < row.depth);
    const keys = {
      ArrowDown: () => select(place + 1),
      ArrowUp: () => select(place - 1),
      ArrowRight: () => (open ? select(place + 1) : inner && fold(true)),
      ArrowLeft: () => (open ? fold(false) : select(parent())),
      Home: () => select(0),
      End: () => select(rows.length - 1),
      Enter: () => inner && fold(!open),
    };
    const onkeydown = (event) => {
      if (!keys[event.key] || event.shiftKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      keys[event.key]();
    };
    const toggle = (event) => {
      event.stopPropagation();
      fold(!open);
    };
    const chosen = node === view.detail.node;
    return h(
      "tr",
      {
        "data-key": `node ${node}`,
        "aria-level": row.depth + 1,
        "aria-expanded": inner && String(open),
        "aria-selected": String(chosen),
        tabindex: chosen ? 0 : -1,
        onclick: () => select(place),
        onkeydown,
      },
      h(
        "td",
        { class: "ft-branch", style: `padding-left:${20 + indent * row.depth}px` },
        inner && h("span", { class: "ft-fold", onclick: toggle }, open ? "▾" : "▸"),
        row.text,
        inner &&
          !open &&
          h("span", { class: "ft-more", onclick: toggle }, `+ ${row.leaves} leaves`),
      ),
      h("td", { class: inner ? "ft-value ft-muted" : "ft-value", title: row.value }, row.value),
      [...row.cells, muted(node)].map((cell) => h("td", {}, cell)),
    );
  });
  const headings = ["branch", view.predicts, ...view.headings, "node"];
  const head = h("tr", {}, ...headings.map((text) => h("th", {}, text)));
  const table = h("table", { role: "treegrid", "aria-label": view.title }, h("thead", {}, head));
  table.append(h("tbody", {}, rows));
  return h("div", { class: "ft-outline", "data-scroll": "outline" }, table);
}

function curve(steps) {
  const end = steps.at(-1)[0] || 1;
  const d = `M0 0${steps.map(([time, share]) => `H${(100 * time) / end}V${1 - share}`).join("")}`;
  const frame = { class: "ft-curve", viewBox: "0 0 100 1", preserveAspectRatio: "none" };
  const ends = line(muted("0"), muted("share surviving, 0 to 100%"), muted(+end.toPrecision(4)));
  ends.classList.add("ft-axis");
  return [
    h("svg", { role: "img", "aria-label": "Survival curve", ...frame }, h("path", { d })),
    ends,
  ];
}

function terms(detail) {
  const row = (tag, cells) => h("tr", {}, ...cells.map((text) => h(tag, {}, text)));
  const table = h(
    "table",
    { "aria-label": "Terms" },
    h("thead", {}, row("th", ["column", `adds to the ${detail.sum}`, "when"])),
    h(
      "tbody",
      {},
      detail.terms.map((term) => row("td", term)),
    ),
  );
  return h("div", { class: "ft-terms", "data-scroll": "terms" }, table);
}

// The tick is undecided, and the rows decide, where the node is not yet split on this column.
function gapsTick(spread) {
  if (!("missing_left" in spread)) return { side: () => undefined };
  const box = h("input", { type: "checkbox", "data-key": "gaps", checked: spread.missing_left });
  box.indeterminate = spread.missing_left === null;
  const label = h("label", {}, box, "Missing values go left");
  return { label, side: () => (box.indeterminate ? undefined : box.checked) };
}

function stripes(spread, place, side) {
  const most = Math.max(...spread.bars.map(sum), 1);
  return spread.bars[place].map((rows, k) =>
    h("i", { style: `${side}:${(100 * rows) / most}%;background:${spread.colours[k]}` }),
  );
}

function cutter(spread, split) {
  const { edges, bars } = spread;
  const input = h("input", { "data-key": "at", "aria-label": "Cut", value: spread.at ?? "" });
  input.addEventListener("keydown", (event) => event.key === "Enter" && split(input.value));
  const bins = bars.map((rows, place) => {
    const title = `Cut at ${edges[place + 1]} (${sum(rows).toLocaleString("en")} rows in this bar)`;
    return h(
      "div",
      { title, onclick: () => split(edges[place + 1]) },
      stripes(spread, place, "height"),
    );
  });
  const cut = "cut" in spread && h("b", { style: `left:${100 * spread.cut}%` });
  return [
    h("div", { class: "ft-bins" }, bins, cut),
    h("div", { class: "ft-line ft-axis" }, muted(spread.from), muted(edges.at(-1))),
    line(
      "Left up to",
      input,
      button("cut", "Cut", () => split(input.value)),
      muted("or click a bar"),
    ),
  ];
}

function chooser(spread, split) {
  const boxes = spread.left.map((checked, place) =>
    h("input", { type: "checkbox", "data-key": `level ${place}`, checked }),
  );
  const labels = spread.labels.map((text, place) => {
    const bar = h("span", { class: "ft-bar" }, stripes(spread, place, "width"));
    const rows = muted(sum(spread.bars[place]).toLocaleString("en"));
    return h("label", {}, boxes[place], h("span", { title: text }, text), bar, rows);
  });
  const chosen = () => split(spread.levels.filter((_, place) => boxes[place].checked));
  const where = spread.is_split ? "keep their sides" : "will go right";
  const rest = spread.unlisted > 0 && muted(`${spread.unlisted} rarer levels ${where}`);
  return [
    h("div", { class: "ft-levels", "data-scroll": "levels" }, labels),
    line(button("levels", "Send the ticked levels left", chosen), rest),
  ];
}

function editor(view, send, kept) {
  const { node, leaves, spread, rivals, others, note } = view.detail;
  const split = (column, at, missing_left) =>
    send({ do: "split", node, column, at, missing_left, keep: kept.keep });
  const keep = h("input", { type: "checkbox", "data-key": "keep", checked: kept.keep });
  keep.onchange = () => Object.assign(kept, { keep: keep.checked });
  const actions = line(
    button("deeper", "Split once", () => split(), { disabled: leaves > 1 }),
    button("grow", "Grow", () => send({ do: "grow", node })),
    button("prune", "Prune", () => send({ do: "prune", node }), { disabled: leaves === 1 }),
    leaves > 2 && h("label", {}, keep, "Keep the branches below a new split"),
  );
  if (!spread) return [actions, muted(note ?? "Working…")];
  const listed = rivals.map(({ column, split: text, gain, share }) =>
    line(
      button(`look ${column}`, text ?? column, () => send({ do: "select", node, column }), {
        class: "ft-rival",
        title: text,
        "aria-pressed": String(column === spread.column),
        style: `--share:${100 * share}%`,
      }),
      muted(gain),
      button(`use ${column}`, "Use", () => split(column), {
        "aria-label": `Use ${column}`,
        disabled: !text,
      }),
    ),
  );
  const options = others.map((name) => h("option", {}, name));
  const other = h("select", { "data-key": "other", "aria-label": "Another column" }, options);
  const keys = view.legend.map(([name, colour]) =>
    muted(h("span", { style: `color:${colour}` }, "■ "), name),
  );
  const gaps = spread.missing > 0 && muted(`${spread.missing.toLocaleString("en")} missing`);
  const tick = gapsTick(spread);
  const controls = spread.bars.flat().some((rows) => rows > 0)
    ? (spread.levels ? chooser : cutter)(spread, (at) => split(spread.column, at, tick.side()))
    : [muted("No row here has a value that can be listed.")];
  const add = () => split(others[other.selectedIndex]);
  return [
    actions,
    h(
      "div",
      { class: "ft-panes" },
      h("div", {}, line(h("b", {}, spread.column), keys, gaps), controls, tick.label),
      h(
        "div",
        {},
        line(
          h("b", {}, "Best split of each column"),
          muted(rivals.length ? "by gain" : "working…"),
        ),
        h("div", { class: "ft-rivals", "data-scroll": "rivals" }, listed),
        others.length > 0 && line("Not in the fit", other, button("add", "Use", add)),
      ),
    ),
  ];
}

function page(view, send, kept) {
  const { node, rule, figures, value, curve: steps } = view.detail;
  const hasTerms = view.detail.terms.length > 0;
  const undo = button("undo", "Undo", () => send({ do: "undo" }), { disabled: !view.code });
  return [
    h(
      "div",
      { class: "ft-line ft-axis" },
      h("b", { class: "ft-title" }, view.title),
      view.editable && undo,
    ),
    h("div", { class: "ft-muted" }, view.summary),
    ...view.checks.map((text) => h("div", {}, text)),
    outline(view, send),
    h(
      "div",
      { class: "ft-detail" },
      h("div", {}, h("b", {}, `Node ${node}: `), rule),
      hasTerms ? [muted(figures), terms(view.detail)] : h("div", {}, muted(`${figures} → `), value),
      steps.length > 0 && curve(steps),
      view.error && h("div", { role: "alert" }, view.error),
      view.editable && editor(view, send, kept),
    ),
    h("pre", { "aria-label": "Code" }, view.code),
  ];
}

// What was typed or ticked, which must outlast a redraw until it has become an edit.
function drafts(root) {
  let owner = "";
  let boxes = new Map();
  const note = ({ target }) => {
    const { value, checked, selectedIndex } = target;
    const draft = target.type === "checkbox" ? { checked, indeterminate: false } : { value };
    boxes.set(target.dataset.key, target.options ? { selectedIndex } : draft);
  };
  root.addEventListener("input", note);
  return (view, find) => {
    const now = JSON.stringify([view.version, view.detail.node, view.detail.spread?.column]);
    if (now !== owner) boxes = new Map();
    owner = now;
    for (const [key, draft] of boxes) Object.assign(find(key) ?? {}, draft);
  };
}

// An edit redraws the page, so a second click or a held key would act on what slid under it.
function ignoreRepeats(root) {
  let firstKey;
  let last;
  const stop = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const onClick = (event) => {
    const { key } = event.target.dataset;
    // Firefox may start its count again after a redraw, so time and place count too.
    const isSoon = last && event.timeStamp - last.timeStamp < DOUBLE_CLICK_MS;
    const isNear = last && Math.hypot(event.x - last.x, event.y - last.y) < 4;
    const isRepeat = event.detail > 1 || (event.detail === 1 && isSoon && isNear);
    if (!event.target.closest("label")) last = event; // a label passes its click on to its box
    if (!isRepeat) firstKey = key;
    const mayRepeat = key === firstKey && (key === "undo" || event.target.matches("input"));
    if (isRepeat && !mayRepeat) stop(event);
  };
  root.addEventListener("click", onClick, true);
  root.addEventListener("keydown", (e) => e.repeat && e.key === "Enter" && stop(e), true);
}

// One action is under way at a time, since the front end would merge several into the last.
function actions(model, root, status) {
  let queue = [];
  let timer;
  const post = () => {
    clearTimeout(timer);
    status.textContent = "";
    root.setAttribute("aria-busy", queue.length > 0);
    if (queue.length === 0) return;
    timer = setTimeout(() => status.append(NO_ANSWER), PATIENCE_MS);
    model.set("action", queue[0]);
    model.save_changes();
  };
  const send = (action) => {
    queue = queue.filter(
      (old, place) => place === 0 || old.do !== "select" || action.do !== "select",
    );
    queue.push({ ...action, version: model.get("view").version, id: Math.random() });
    if (queue.length === 1) post();
  };
  const answered = (id) => {
    if (queue.length > 0 && queue[0].id !== id) return;
    queue.shift();
    post();
  };
  return { send, answered };
}

function render({ model, el }) {
  // The attribute stops JupyterLab from taking keys for its own shortcuts.
  const root = h("div", {
    class: "ft-explorer tex2jax_ignore mathjax_ignore",
    "data-lm-suppress-shortcuts": "true",
  });
  const all = (selector) => [...root.querySelectorAll(selector)];
  const find = (key) => all("[data-key]:not(:disabled)").find((made) => made.dataset.key === key);
  const status = h("div", { role: "status" });
  const { send, answered } = actions(model, root, status);
  const restoreDrafts = drafts(root);
  const kept = { keep: true };
  ignoreRepeats(root);
  const draw = () => {
    const view = model.get("view");
    const focused = root.getRootNode().activeElement;
    const key = root.contains(focused) && focused.dataset.key;
    const caret = key === "at" && [focused.selectionStart, focused.selectionEnd];
    const scrolled = new Map(
      all("[data-scroll]").map((box) => [box.dataset.scroll, box.scrollTop]),
    );
    root.replaceChildren(...page(view, send, kept), status);
    for (const box of all("[data-scroll]")) box.scrollTop = scrolled.get(box.dataset.scroll) ?? 0;
    restoreDrafts(view, find);
    if (key) (find(key) ?? find(`node ${view.detail.node}`))?.focus({ preventScroll: true });
    if (caret) find(key)?.setSelectionRange(...caret);
    answered(view.answered);
  };
  model.on("change:view", draw);
  el.append(root);
  draw();
  return () => model.off("change:view", draw);
}

export default { render };
