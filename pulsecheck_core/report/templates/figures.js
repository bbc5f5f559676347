// Draws each figure as it nears the screen, without the series that the key has hidden.
const redrawFigure = (() => {
  const drawn = new Set();
  const listPlots = () => document.querySelectorAll(".plot");
  let hidden = [];

  function drawFigure(plot) {
    const { clientWidth: width, clientHeight: height } = plot;
    if (!width) return;
    const { data, layout } = structuredClone(pageData.figures[plot.dataset.figure]);
    drawn.add(plot);
    for (const trace of data) trace.visible = !hidden.includes(trace.legendgroup);
    layout.margin = { l: 12, r: 14, t: 10, b: 10 };
    if (layout.polar) {
      const isNarrow = width < 460;
      layout.polar.angularaxis.tickfont = { size: isNarrow ? 9 : 11 };
      layout.margin = isNarrow ? { l: 90, r: 78, t: 30, b: 30 } : { l: 105, r: 105, t: 28, b: 28 };
    }
    // On a touch screen, a drag must scroll the page.
    const dragmode = layout.polar || matchMedia("(pointer: coarse)").matches ? false : "zoom";
    Object.assign(layout, { template: pageData.template, showlegend: layout.showlegend ?? false, width, height, dragmode });
    layout.paper_bgcolor = "rgba(0,0,0,0)";
    if (!window.loadPlotly) return drawSvgChart(plot, data, layout);
    if (!window.Plotly) loadPlotly.call(window);
    Plotly.react(plot, data, layout, { displayModeBar: false });
  }

  const observer = new IntersectionObserver(
    (entries) => entries.forEach(({ target, isIntersecting }) => isIntersecting && !drawn.has(target) && drawFigure(target)),
    { rootMargin: "400px" },
  );
  function redrawFigure(plot) {
    drawn.delete(plot);
    observer.unobserve(plot);
    observer.observe(plot);
  }
  listPlots().forEach(redrawFigure);
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth) listPlots().forEach(redrawFigure);
    width = innerWidth;
  });
  addEventListener("beforeprint", () => listPlots().forEach(drawFigure));

  // A tap does not reach a polar figure, so it is replayed as a move of the mouse.
  addEventListener("pointerup", ({ target, clientX, clientY, pointerType }) => {
    const area = pointerType !== "mouse" && target.closest(".plot")?.querySelector(".maindrag");
    if (area) setTimeout(() => area.dispatchEvent(new MouseEvent("mousemove", { clientX, clientY })));
  });

  const switches = document.querySelectorAll(".key button");
  for (const button of switches) {
    const { value } = button;
    button.onclick = () => viewState.update({ hide: hidden.includes(value) ? hidden.filter((key) => key !== value) : [...hidden, value] });
  }
  viewState.subscribe(() => {
    if (String(hidden) === String(viewState.getAll("hide"))) return;
    hidden = viewState.getAll("hide");
    for (const button of switches) button.ariaPressed = !hidden.includes(button.value);
    for (const part of document.querySelectorAll("[data-series]")) part.hidden = hidden.includes(part.dataset.series);
    listPlots().forEach(redrawFigure);
  });
  return redrawFigure;
})();
