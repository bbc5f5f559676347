// The view's state, kept in the URL as #anchor?name=value, so that Back, a reload and a shared link restore it.
const pageData = JSON.parse(document.getElementById("page-data").textContent);

function createElement(tag, fields, ...children) {
  const element = Object.assign(document.createElement(tag), fields);
  element.append(...children);
  return element;
}

const viewState = (() => {
  const isInNotebook = location.protocol === "about:"; // A notebook's frame has no URL of its own.
  const listeners = [];
  let { anchor, parameters } = parseHash(location.hash);

  function parseHash(hash) {
    const [, anchor, query] = hash.match(/^#?([^?]*)\??(.*)/s);
    return { anchor, parameters: new URLSearchParams(query) };
  }
  function publish(method) {
    if (method && !isInNotebook) history[method](null, "", `#${anchor}${parameters.size ? `?${parameters}` : ""}`);
    for (const listener of listeners) listener();
  }
  function scrollToAnchor() {
    const target = anchor && document.getElementById(decodeURIComponent(anchor));
    if (!target) return;
    document.querySelector(".target")?.classList.remove("target");
    target.classList.add("target");
    target.closest("details")?.setAttribute("open", "");
    target.scrollIntoView();
  }

  addEventListener("popstate", () => {
    ({ anchor, parameters } = parseHash(location.hash));
    publish();
  });
  // A link with a query replaces the state, and one without keeps it.
  addEventListener("click", (event) => {
    const href = event.target.closest("a")?.getAttribute("href");
    if (!href?.startsWith("#") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const target = parseHash(href);
    anchor = target.anchor;
    if (target.parameters.size) parameters = target.parameters;
    publish("pushState");
    scrollToAnchor();
  });
  addEventListener("DOMContentLoaded", () => {
    if (performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToAnchor();
  });

  return {
    get: (name) => parameters.get(name),
    getAll: (name) => parameters.getAll(name),
    // Each value of `changes` is a string or an array of them. An empty one removes its parameter.
    update(changes) {
      for (const [name, values] of Object.entries(changes)) {
        parameters.delete(name);
        for (const value of [values].flat()) if (value) parameters.append(name, value);
      }
      publish("replaceState");
    },
    subscribe(listener) {
      listeners.push(listener);
      listener();
    },
  };
})();
