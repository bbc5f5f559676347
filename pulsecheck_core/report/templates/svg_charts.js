// Draws the pages' figures as plain SVG, with no zoom. A notebook's output has this in place of Plotly's 5 MB.
const drawSvgChart = (() => {
  const parseLabel = (html) =>
    new DOMParser().parseFromString(String(html).replaceAll("<br>", "\n"), "text/html").documentElement.textContent;
  const parseTime = (text) => Date.parse(`${text.replace(" ", "T")}Z`);
  const formatNumber = (value) => String(Number(value.toPrecision(6)));

  function addShape(parent, tag, attributes, tooltip) {
    const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    if (tooltip) addShape(shape, "title", {}).textContent = parseLabel(tooltip);
    return shape;
  }
  function addText(parent, x, y, text, anchor = "middle", attributes = {}) {
    parseLabel(text).split("\n").forEach((line, index) => {
      addShape(parent, "text", { x, y: y + 4 + 14 * index, "text-anchor": anchor, ...attributes }).textContent = line;
    });
  }
  const addRule = (parent, x1, y1, x2, y2, stroke = "#e6e9ee") => addShape(parent, "line", { x1, y1, x2, y2, stroke });

  // `points` are [x, y] in pixels, or null for a gap. `baseline` closes a filled area.
  function addTrace(parent, trace, points, getTooltip, baseline = []) {
    const { color = "#626c7a", width = 2, dash, shape } = trace.line ?? {};
    const steps = points.map((point, index) => {
      const before = points[index - 1];
      if (!point) return "";
      return !before ? `M${point}` : shape === "hvh" ? `H${(before[0] + point[0]) / 2}V${point[1]}H${point[0]}` : `L${point}`;
    });
    const d = steps.join("");
    if (trace.fill && d) addShape(parent, "path", { d: d + baseline.map((point) => `L${point}`).join(""), fill: trace.fillcolor, "pointer-events": "none" });
    const stroke = { stroke: color, "stroke-width": width, "stroke-dasharray": dash ? (dash === "dot" ? "2 3" : "7 4") : "", opacity: trace.opacity ?? 1 };
    if (trace.mode !== "markers") addShape(parent, "path", { d, fill: "none", ...stroke }, trace.name);
    const hasMarkers = trace.mode?.includes("markers");
    if (!hasMarkers && (trace.hoverinfo === "skip" || points.length > 100)) return;
    points.forEach((point, index) => {
      const pick = (value) => (Array.isArray(value) ? value[index] : value);
      const style = hasMarkers ? { r: pick(trace.marker?.size ?? 6) / 2, fill: pick(trace.marker?.color) ?? color, stroke: color } : { r: 4, fill: "transparent" };
      if (!point) return;
      const triangle = { "triangle-up": "m0,-4l4,7h-8z", "triangle-down": "m0,4l4,-7h-8z" }[pick(trace.marker?.symbol)];
      const geometry = triangle ? { d: `M${point}${triangle}` } : { cx: point[0], cy: point[1] };
      addShape(parent, triangle ? "path" : "circle", { ...geometry, ...style }, `${trace.name}<br>${getTooltip(index)}`);
    });
  }

  // Returns `toPixel` for the values of `axis`, and its ticks as [pixel, text].
  function createScale(axis = {}, values, start, end) {
    const isDate = axis.type === "date";
    const isCategorical = axis.type === "category" || (!isDate && typeof values[0] === "string");
    const categories = isCategorical ? [...new Set([...(axis.categoryarray ?? []), ...values])] : null;
    const toNumber = (value) =>
      typeof value === "string" ? (isDate ? parseTime(value) : categories.indexOf(value)) : axis.type === "log" ? Math.log10(value) : value;
    const numbers = [...values.filter((value) => value !== null).map(toNumber).filter(Number.isFinite), ...(axis.rangemode === "tozero" ? [0] : [])];
    const [least, most] = [numbers.reduce((a, b) => Math.min(a, b), numbers[0] ?? 0), numbers.reduce((a, b) => Math.max(a, b), numbers[0] ?? 0)];
    const padding = 0.04 * (most - least) || 0.5;
    const [low, high] = axis.range ?? (categories ? [-0.5, categories.length - 0.5] : [least && least - padding, most + padding]);
    const project = (number) => start + ((number - low) / (high - low)) * (end - start);
    const toPixel = (value) => project(toNumber(value));
    const tickCount = Math.max(2, Math.abs(end - start) / (start < end && !axis.autorange ? 70 : 35));
    let ticks;
    if (axis.tickvals) ticks = axis.tickvals.map((value, index) => [toPixel(value), axis.ticktext?.[index] ?? value]);
    else if (categories) ticks = categories.filter((_, index) => index % Math.ceil(categories.length / (1.5 * tickCount)) === 0).map((value) => [toPixel(value), value]);
    else {
      const minStep = (high - low) / tickCount;
      const steps = isDate ? [1, 2, 5, 10, 15, 30, 60, 120, 360].map((minutes) => 6e4 * minutes) : [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(minStep)));
      const step = steps.find((one) => one >= minStep) ?? minStep;
      const format = (number) =>
        isDate ? new Date(number).toISOString().slice(11, 16)
        : axis.type === "log" ? String(Number((10 ** number).toPrecision(2)))
        : axis.tickformat?.endsWith("%") ? `${formatNumber(100 * number)}%` : formatNumber(number);
      const first = Math.ceil(low / step);
      ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step).map((number) => [project(number), format(number)]);
    }
    return { toPixel, ticks: ticks.filter(([pixel]) => (pixel - start) * (end - pixel) >= 0) };
  }

  function getColour(scale, share) {
    const index = Math.max(scale.findIndex(([stop]) => stop >= share), 1);
    const [[from, fromColour], [to, toColour]] = scale.slice(index - 1);
    return `color-mix(in srgb, ${toColour} ${(100 * (share - from)) / (to - from)}%, ${fromColour})`;
  }

  function drawCartesian(svg, traces, { width, height, xaxis, yaxis, barmode, shapes = [] }) {
    for (const trace of traces) trace.x ??= trace.y.map((_, index) => (typeof trace.x0 === "string" ? parseTime(trace.x0) : trace.x0) + index * trace.dx);
    const bars = traces.filter((trace) => trace.type === "bar");
    const getBarAxes = (trace) => (trace.orientation === "h" ? ["y", "x"] : ["x", "y"]); // Of its categories, and its values.
    const getBase = (trace, index) =>
      barmode === "stack" ? bars.slice(0, bars.indexOf(trace)).reduce((sum, bar) => sum + (bar.y[bar.x.indexOf(trace.x[index])] ?? 0), 0) : 0;
    const listErrorBars = (trace, axis) =>
      (trace[`error_${axis}`]?.array ?? []).flatMap((error, index) => (error ? [[index, trace[axis][index] - error, trace[axis][index] + error]] : []));
    const listValues = (axis) =>
      traces.flatMap((trace) => [
        ...(trace.type === "bar" && axis === getBarAxes(trace)[1] ? [0, ...trace[axis].map((value, index) => value + getBase(trace, index))] : trace[axis]),
        ...listErrorBars(trace, axis).flatMap(([, ...ends]) => ends),
      ]);
    const labelLines = Math.max(1, ...(xaxis?.categoryarray ?? []).map((text) => text.split("<br>").length));
    const [top, right, bottom] = [10, width - 18, height - 10 - 14 * labelLines - (xaxis?.title ? 16 : 0)];
    const y = createScale(yaxis, listValues("y"), ...(yaxis?.autorange === "reversed" ? [top, bottom] : [bottom, top]));
    const left = 16 + 6.5 * Math.max(2, ...y.ticks.map(([, text]) => String(text).length)) + (yaxis?.title ? 18 : 0);
    const x = createScale(xaxis, listValues("x"), left, right);
    for (const [pixel, text] of y.ticks) addRule(svg, left, pixel, right, pixel), addText(svg, left - 5, pixel, text, "end");
    for (const [pixel, text] of x.ticks) addRule(svg, pixel, bottom, pixel, bottom + 3, "#c3c9d2"), addText(svg, pixel, bottom + 11, text);
    addRule(svg, left, bottom, right, bottom, "#c3c9d2");
    if (xaxis?.title) addText(svg, (left + right) / 2, height - 9, xaxis.title.text);
    if (yaxis?.title) addText(svg, -(top + bottom) / 2, 14, yaxis.title.text, "middle", { transform: "rotate(-90)" });

    const box = { x: left, y: top, width: right - left, height: bottom - top };
    const area = addShape(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
    for (const { x0, x1, fillcolor } of shapes) addShape(area, "rect", { ...box, x: x.toPixel(x0), width: x.toPixel(x1) - x.toPixel(x0), fill: fillcolor });
    const scales = { x, y };
    const getCategorySize = (axis) => Math.abs(scales[axis].toPixel(1) - scales[axis].toPixel(0));
    let previousPoints = [];
    for (const trace of traces) {
      if (trace.type === "heatmap") {
        const size = { width: getCategorySize("x"), height: getCategorySize("y"), "shape-rendering": "crispEdges" };
        trace.z.forEach((row, i) => row.forEach((z, j) => {
          const fill = z === null ? "none" : getColour(trace.colorscale, (z - trace.zmin) / (trace.zmax - trace.zmin));
          addShape(area, "rect", { x: x.toPixel(j - 0.5), y: y.toPixel(i + 0.5), ...size, fill }, z !== null && `${trace.x[j]} and ${trace.y[i]}: ${z}`);
        }));
        continue;
      }
      const getTooltip = (index) => `${trace.text?.[index] ?? (xaxis?.type === "date" ? "" : typeof trace.x[index] === "number" ? formatNumber(trace.x[index]) : trace.x[index])} → ${trace.y[index]}`;
      if (trace.type === "bar") {
        const [across, along] = getBarAxes(trace);
        const [slot, slotCount] = barmode === "stack" ? [0, 1] : [bars.indexOf(trace), bars.length];
        const thickness = (0.8 * getCategorySize(across)) / slotCount;
        const addSegment = (index, from, to, stroke, strokeWidth, tooltip) => {
          const centre = scales[across].toPixel(trace[across][index]) + (slot + 0.5 - slotCount / 2) * thickness;
          const ends = { [`${across}1`]: centre, [`${across}2`]: centre, [`${along}1`]: scales[along].toPixel(from), [`${along}2`]: scales[along].toPixel(to) };
          addShape(area, "line", { ...ends, stroke, "stroke-width": strokeWidth }, tooltip);
        };
        trace[along].forEach((value, index) => {
          const base = getBase(trace, index);
          addSegment(index, base, base + value, trace.marker.color, thickness, `${trace.name}<br>${trace[across][index]} → ${value}`);
        });
        for (const [index, low, high] of listErrorBars(trace, along)) addSegment(index, low, high, "#1c2330", 1);
        continue;
      }
      const points = trace.y.map((value, index) => {
        const point = [x.toPixel(trace.x[index]), y.toPixel(value)];
        return value !== null && point.every(Number.isFinite) ? point : null;
      });
      const present = points.filter(Boolean);
      for (const [index, low, high] of listErrorBars(trace, "y")) {
        if (points[index]) addRule(area, points[index][0], y.toPixel(low), points[index][0], y.toPixel(high), trace.line.color);
      }
      const baselines = { tozeroy: present.map(([pixel]) => [pixel, y.toPixel(0)]), tonexty: previousPoints };
      addTrace(area, trace, points, getTooltip, baselines[trace.fill]?.toReversed());
      previousPoints = present;
    }
  }

  function drawPolar(svg, traces, { width, height, margin, polar: { radialaxis, angularaxis } }) {
    const radius = Math.min(width - margin.l - margin.r, height - margin.t - margin.b) / 2;
    const [cx, cy, [centreValue]] = [(width + margin.l - margin.r) / 2, height / 2, radialaxis.range];
    const toPixels = (value, degrees, offset = 0) => {
      const [distance, angle] = [radius * (1 - value / centreValue) + offset, (degrees * Math.PI) / 180];
      return [cx + distance * Math.sin(angle), cy - distance * Math.cos(angle)];
    };
    for (const value of [0, ...radialaxis.tickvals]) addShape(svg, "circle", { cx, cy, r: cy - toPixels(value, 0)[1], fill: "none", stroke: "#d9dee5" });
    angularaxis.tickvals.forEach((degrees, index) => {
      addRule(svg, cx, cy, ...toPixels(0, degrees));
      addText(svg, ...toPixels(0, degrees, 8), angularaxis.ticktext[index], degrees < 180 ? "start" : "end", { "font-size": angularaxis.tickfont.size });
    });
    radialaxis.tickvals.forEach((value, index) => addText(svg, ...toPixels(value, 0), radialaxis.ticktext[index], "middle", { "font-size": 9 }));
    for (const trace of traces.filter(({ type }) => type === "scatterpolar")) {
      addTrace(svg, trace, trace.r.map((value, index) => (value === null ? null : toPixels(value, trace.theta[index]))), (index) => trace.text[index]);
    }
  }

  return (plot, data, layout) => {
    plot.replaceChildren();
    const svg = addShape(plot, "svg", { width: layout.width, height: layout.height, "font-size": 11, fill: "#626c7a" });
    (layout.polar ? drawPolar : drawCartesian)(svg, data.filter((trace) => trace.visible), layout);
  };
})();
