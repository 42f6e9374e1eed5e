const PAUSE = 1000, LATE = 3000, GIVE_UP = 15000;  // milliseconds
const find = (id) => document.getElementById(id);
const main = document.querySelector("main");
let has = main.dataset.version, heard = new Date(), asked = 0;

// Relative links need the slash, which a proxy's prefix may lack.
history.replaceState(null, "", location.pathname.replace(/\/?$/, "/") + location.hash);

/** Make `old` like `fresh` in place, so that focus, scrolling, typing and a click under way all last. */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.data = fresh.data);
  if (fresh.matches("[data-keep]")) return;
  if (old.matches("input:focus, input:not([value=''])")) return;  // a field takes its first example only
  if (old.matches("table, figure, p, dd") && isSelected(old)) {
    has = "";  // it will need this snapshot again
    return old.classList.add("held");
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttributeNode(fresh.getAttributeNode(name).cloneNode());
  }
  morphChildren(old, fresh);
}

/** Children are paired by their id, and those without one by their place. */
function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id)), named = new Map();
  for (const child of [...old.children].filter((it) => it.id)) {
    if (wanted.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let done = null;
  const next = () => (done ? done.nextSibling : old.firstChild);
  for (const child of [...fresh.childNodes]) {
    const twin = child.id ? named.get(child.id) : !next()?.id && next()?.nodeName === child.nodeName && next();
    if (twin && twin.parentNode) {
      while (next() !== twin) next().remove();
      morph(twin, child);
      done = twin;
    } else {
      done = old.insertBefore(child, next());
    }
  }
  while (next()) next().remove();
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

/** The body of a good response. Any other is an error whose message is a sentence. */
async function ask(path, options) {
  let response, body;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(GIVE_UP) });
    body = await response.text();
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "The server does not answer." : "The server cannot be reached.");
  }
  if (response.status === 401) throw new Error("The server's token has changed.", { cause: "token" });
  if (!response.ok) throw new Error(`The server answers with status ${response.status}.`);
  return body;
}

function warn(error) {
  const words = `${error.message} This page is as it was at ${heard.toLocaleTimeString()}. `;
  if (find("trouble").firstChild?.data === words) return;
  const link = Object.assign(document.createElement("a"), { href: ".", textContent: "Enter the new token" });
  find("trouble").replaceChildren(words, error.cause === "token" ? link : "");
  outdate(error.message);
}

function outdate(reason) {
  if (find("answer")?.hasChildNodes()) find("old").textContent = `The answer below is old. ${reason}`;
}

async function refresh() {
  const late = setTimeout(() => warn(new Error("The server does not answer.")), LATE);
  try {
    const html = await ask(`content?has=${has}`);
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main[data-version]");
    if (!fresh) throw new Error("Something else answers in the server's place.");
    if (fresh.dataset.version !== main.dataset.version) outdate("A newer snapshot answers now.");
    [has, heard] = [fresh.dataset.version, new Date()];
    morph(main, fresh);
    find("trouble").replaceChildren();
  } catch (error) {
    warn(error);
  } finally {
    clearTimeout(late);
  }
}

async function predict() {
  const turn = ++asked, inputs = [...find("try").querySelectorAll("input")];
  const x = Object.fromEntries(inputs.filter((it) => it.value.trim()).map((it) => [it.dataset.name, it.value]));
  const reply = await ask("try", { method: "POST", body: JSON.stringify(x) }).then(JSON.parse).catch((error) => error);
  if (turn !== asked) return;
  if (reply instanceof Error) {
    find("old").textContent = `There is no answer. ${reply.message}`;
    return outdate(reply.message);
  }
  const faults = new Map(Object.entries(reply.faults)), doubts = new Map(Object.entries(reply.doubts));
  for (const input of inputs) {
    input.ariaInvalid = faults.has(input.dataset.name);
    find(`${input.id}-fault`).innerHTML = faults.get(input.dataset.name) ?? doubts.get(input.dataset.name) ?? "";
  }
  find("old").textContent = "";
  find("answer").innerHTML = reply.answer;
  const faulty = inputs.find((input) => faults.has(input.dataset.name));
  faulty?.focus();
  (faulty?.parentNode ?? find("reply")).scrollIntoView({ block: "nearest" });
}

document.addEventListener("input", () => outdate("The fields have changed."));
document.addEventListener("submit", (event) => {
  event.preventDefault();
  predict();
});

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
  if (!document.hidden) await refresh();
}
