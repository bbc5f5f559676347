// The lake's heat map: a table that is searched, sorted and paged, and the trend of one symbol. Text is set only as text.
for (const root of document.querySelectorAll(".heat")) {
  const { base, days, metrics, floors, simulators, trends } = JSON.parse(root.querySelector("script").textContent);
  const form = root.querySelector("form");
  const [previous, next] = root.querySelectorAll(".pager button");
  const PAGE_SIZE = 25;
  const formatFixed = (value, decimals) => (value === null ? "–" : value.toFixed(decimals));
  const formatSigned = (value) => (value > 0 ? "+" : "") + formatFixed(value, 3);
  const subtractFloor = (l1, floor) => (l1 === null ? null : l1 - (floor ?? 0));

  const tables = new Map(
    simulators.map(({ name, figure, rows }) => {
      const seen = new Set();
      const table = rows.map(([day, mean, floor, change, status, tone, reason], index) => {
        const [symbol, date, link] = days[day];
        const isLatest = !seen.has(symbol);
        seen.add(symbol);
        const l1 = pageData.figures[figure].data[0].z[index];
        return { day, symbol, date, link, isLatest, mean, floor, change, status, tone, reason, l1 };
      });
      return [name, table];
    }),
  );

  function createShadedCell(text, excess, fields) {
    const cell = createElement("td", fields, text);
    cell.style.background = `rgb(238 118 40 / ${Math.min(Math.max(excess ?? 0, 0) / 0.5, 1)})`;
    return cell;
  }
  function createSymbolCell({ symbol, link }) {
    const query = new URLSearchParams({ symbol, date: "all", simulator: form.elements.simulator.value });
    const trend = createElement("a", { href: `#symbols?${query}`, className: "trend", ariaLabel: `trend of ${symbol}` }, "trend");
    return createElement("td", {}, link ? createElement("a", { href: base + link }, symbol) : symbol, trends.dates.length > 1 ? trend : "");
  }
  const createPlainColumn = (name, getKey, format = getKey, hint = "") => ({
    name, hint, getKey, createCell: (row) => createElement("td", {}, format(row)),
  });
  const getExcess = (row) => subtractFloor(row.mean, row.floor);
  const columns = [
    { name: "symbol", getKey: (row) => row.symbol, createCell: createSymbolCell, isAscending: true },
    createPlainColumn("date", (row) => row.date),
    {
      name: "status",
      getKey: (row) => `${row.tone === "bad"} ${row.status}`,
      createCell: (row) => createElement("td", { className: `status ${row.tone}`, ...(row.reason && { title: row.reason }) }, row.status),
    },
    createPlainColumn("mean L1", (row) => row.mean, (row) => formatFixed(row.mean, 3)),
    {
      name: "above floor",
      hint: "The mean L1 minus its noise floor. A day too short for a floor sorts by its mean L1, and one with no score as the worst.",
      getKey: (row) => getExcess(row) ?? Infinity,
      createCell: (row) => createShadedCell(formatSigned(row.floor === null ? null : getExcess(row)), getExcess(row), {}),
    },
    createPlainColumn("change", (row) => row.change, (row) => formatSigned(row.change), "In mean L1, since the symbol's last date on an equal footing"),
    ...metrics.map(([metric, name, group], index) => ({
      name,
      hint: `${metric} (${group})`,
      isMetric: true,
      startsGroup: group !== metrics[index - 1]?.[2],
      getKey: (row) => row.l1[index],
      createCell(row) {
        const [l1, floor] = [row.l1[index], floors[row.day][index]];
        const title = `${name}: L1 ${formatFixed(l1, 2)}, floor ${formatFixed(floor, 2)}`;
        return createShadedCell(formatFixed(l1, 2), subtractFloor(l1, floor), { title, className: "metric" });
      },
    })),
  ];

  const { symbol: search, simulator, date, sort } = form.elements;
  const hasFewSymbols = new Set(days.map(([symbol]) => symbol)).size <= 3;
  simulator.append(...simulators.map(({ name }) => new Option(name, name)));
  date.append(new Option("Each symbol's latest date", "latest"), new Option("Every date", "all"));
  date.append(...[...new Set(days.map(([, day]) => day))].map((day) => new Option(day)));
  sort.append(...columns.map(({ name }) => new Option(`Sort by ${name}`, name)));
  for (const column of columns) {
    const onclick = () => {
      const reverse = sort.value === column.name && !viewState.get("reverse") ? "1" : "";
      viewState.update({ sort: column.name, reverse, page: "" });
    };
    const button = createElement("button", { onclick, title: column.hint ?? "" }, column.name);
    column.header = createElement("th", { className: column.isMetric ? "upright" : "" }, button);
  }
  root.querySelector("thead").append(createElement("tr", {}, ...columns.map((column) => column.header)));

  function createRow(row) {
    const cells = columns.map((column) => {
      const cell = column.createCell(row);
      cell.classList.toggle("first", Boolean(column.startsGroup));
      cell.dataset.label = column.name;
      return cell;
    });
    return createElement("tr", {}, ...cells);
  }

  // A symbol's values are 16-bit integers, [simulator, date, (mean L1, floor, footing)], each 0 if missing.
  const trendValues = new Map(trends.values);
  const figure = document.importNode(root.querySelector("template").content.firstElementChild, true);
  function showTrend(symbol) {
    if (!trendValues.has(symbol) || trends.dates.length < 2) return figure.remove();
    if (figure.isConnected && figure.dataset.symbol === symbol) return;
    form.after(figure);
    const values = new Uint16Array(Uint8Array.from(atob(trendValues.get(symbol)), (byte) => byte.charCodeAt(0)).buffer);
    const data = trends.traces.flatMap((trace, simulatorIndex) => {
      const points = trends.dates.map((x, index) => [x, ...values.subarray(3 * (simulatorIndex * trends.dates.length + index)).slice(0, 3)]);
      const footings = Map.groupBy(points.filter(([, l1]) => l1), ([, , , footing]) => footing);
      return [...footings.values()].flatMap((own) =>
        [trace, trends.floor].map((style, index) => ({
          ...style, x: own.map(([x]) => x), y: own.map((point) => (point[index + 1] ? (point[index + 1] - 1) / trends.scale : null)),
        })),
      );
    });
    pageData.figures["trend/symbol"] = { data, layout: trends.layout };
    figure.dataset.symbol = symbol;
    figure.querySelector("b").textContent = `Mean L1 of ${symbol}`;
    redrawFigure(figure.querySelector(".plot"));
  }

  function setControl(control, fallback) {
    control.value = viewState.get(control.name) ?? fallback;
    if (control.selectedIndex < 0) control.value = fallback;
  }
  function showTable() {
    setControl(search, "");
    setControl(simulator, simulators[0].name);
    setControl(date, hasFewSymbols ? "all" : "latest");
    const query = search.value.trim().toLowerCase();
    const isExact = (row) => row.symbol.toLowerCase() === query;
    let rows = tables.get(simulator.value).filter((row) => row.symbol.toLowerCase().includes(query));
    if (date.value === "all" && rows.some(isExact)) rows = rows.filter(isExact);
    const symbols = new Set(rows.map((row) => row.symbol));
    showTrend(rows.find(isExact)?.symbol ?? (query && symbols.size === 1 ? rows[0].symbol : null));
    setControl(sort, date.value === "all" && symbols.size <= 3 ? "date" : "above floor");
    const sorted = columns[sort.selectedIndex];
    const isAscending = Boolean(sorted.isAscending) !== Boolean(viewState.get("reverse"));
    rows = rows
      .filter((row) => date.value === "all" || date.value === row.date || (date.value === "latest" && row.isLatest))
      .sort((a, b) => {
        const [x, y] = [sorted.getKey(a), sorted.getKey(b)];
        const order = x === null || y === null ? (x === null) - (y === null) : ((x > y) - (x < y)) * (isAscending ? 1 : -1);
        return isExact(b) - isExact(a) || order;
      });
    const pageCount = Math.ceil(rows.length / PAGE_SIZE);
    const page = Math.max(Math.min(parseInt(viewState.get("page")) || 1, pageCount), 1);
    const [first, last] = [(page - 1) * PAGE_SIZE, Math.min(page * PAGE_SIZE, rows.length)];
    root.querySelector("tbody").replaceChildren(...rows.slice(first, last).map(createRow));
    for (const column of columns) column.header.ariaSort = column !== sorted ? null : isAscending ? "ascending" : "descending";
    root.querySelector("output").textContent = rows.length ? `${first + 1} to ${last} of ${rows.length.toLocaleString("en")}` : "No symbol matches.";
    for (const [button, target] of [[previous, page - 1], [next, page + 1]]) {
      const onclick = () => viewState.update({ page: String(target) });
      Object.assign(button, { onclick, disabled: target < 1 || target > pageCount, hidden: pageCount < 2 });
    }
  }
  form.oninput = ({ target }) => viewState.update({ [target.name]: target.value, page: "", ...(target === sort && { reverse: "" }) });
  form.onsubmit = (event) => event.preventDefault();
  viewState.subscribe(showTable);
}
