const PAUSE = 1000, LATE = 3000, GIVE_UP = 15000;  // milliseconds
const find = (id) => document.getElementById(id);
const main = document.querySelector("main");
const inputs = () => [...main.querySelectorAll("#try input")];
let has = main.dataset.version, heard = new Date(), asked = 0;
let trouble = null, failure = null;  // the errors of the latest refresh, and of the latest question
let shown = null;  // of the answer on the page: its snapshot's `version`, its `question`, and whether it is `superseded`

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
    if (twin) {
      while (next() !== twin) next().id ? twin.after(next()) : next().remove();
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

/** Bring the page up to date. If what has the focus is gone, the nearest like it takes over. */
function update(fresh) {
  const focused = document.activeElement, around = [];
  for (let part = focused; main.contains(part); part = part.parentNode) around.push(part);
  morph(main, fresh);
  if (focused.isConnected) return;
  const parts = around.map((part) => (part.isConnected ? part : find(part.id))).filter(Boolean);
  const heirs = parts.flatMap((part) => [part, ...part.querySelectorAll("*")]);
  const like = (it) => it.tabIndex >= 0 && it.nodeName === focused.nodeName && it.checkVisibility();
  heirs.find(like)?.focus({ preventScroll: true });
}

/** The body of a good response. Any other is an error whose message is a sentence. An `outage` will pass. */
async function ask(path, options) {
  let response, body;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(GIVE_UP) });
    body = await response.text();
  } catch (error) {
    const words = error.name === "TimeoutError" ? "The server does not answer." : "The server cannot be reached.";
    throw new Error(words, { cause: "outage" });
  }
  if (response.ok) return body;
  if (response.status === 401) throw new Error("The server's token has changed.", { cause: "token" });
  if ([502, 503, 504].includes(response.status)) throw new Error("The server is not ready.", { cause: "outage" });
  throw new Error(`The server answers with status ${response.status}.`);
}

function warn(error) {
  trouble = error;
  markAnswer();
  const words = `${error.message} This page is as it was at ${heard.toLocaleTimeString()}. `;
  if (find("trouble").firstChild?.data === words) return;
  const link = Object.assign(document.createElement("a"), { href: ".", textContent: "Enter the new token" });
  find("trouble").replaceChildren(words, error.cause === "token" ? link : "");
}

/** Say why the answer is old, for as long as that holds. */
function markAnswer() {
  if (!find("old")) return;
  const reason = (failure ?? trouble)?.message
    ?? (shown?.superseded ? "A newer snapshot answers now." : shown?.question !== question() && "The fields have changed.");
  const words = shown ? reason && `The answer below is old. ${reason}` : failure && `There is no answer. ${reason}`;
  if (find("old").textContent !== (words || "")) find("old").textContent = words || "";
}

async function refresh() {
  const late = setTimeout(() => warn(new Error("The server does not answer.")), LATE);
  const earlier = { shown, failure };  // of what comes meanwhile, this response may know nothing
  try {
    const html = await ask(`content?has=${has}`);
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main[data-version]");
    if (!fresh) throw new Error("Something else answers in the server's place.");
    [has, heard, trouble] = [fresh.dataset.version, new Date(), null];
    if (earlier.shown) earlier.shown.superseded = has !== earlier.shown.version;
    if (failure?.cause && failure === earlier.failure && "ready" in fresh.dataset) failure = null;
    update(fresh);
    find("trouble").replaceChildren();
    markAnswer();
  } catch (error) {
    warn(error);
  } finally {
    clearTimeout(late);
  }
}

function question() {
  return JSON.stringify(Object.fromEntries(inputs().filter((it) => it.value.trim()).map((it) => [it.dataset.name, it.value])));
}

/** Show the answer to what the fields hold. Return the first field that is at fault. */
async function predict() {
  const turn = ++asked, body = question();
  const reply = await ask("try", { method: "POST", body }).then(JSON.parse).catch((error) => error);
  if (turn !== asked) return;
  failure = reply instanceof Error ? reply : null;
  if (failure) return markAnswer();
  const faults = new Map(Object.entries(reply.faults)), doubts = new Map(Object.entries(reply.doubts));
  for (const input of inputs()) {
    input.ariaInvalid = faults.has(input.dataset.name);
    find(`${input.id}-fault`).innerHTML = faults.get(input.dataset.name) ?? doubts.get(input.dataset.name) ?? "";
  }
  [shown, trouble] = [{ version: reply.version, question: body }, null];
  find("answer").innerHTML = reply.answer;
  markAnswer();
  return inputs().find((input) => faults.has(input.dataset.name));
}

document.addEventListener("input", markAnswer);
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const faulty = await predict();
  faulty?.focus();
  (faulty?.parentNode ?? find("reply")).scrollIntoView({ block: "nearest" });
});

// The page is never cached, so the tab keeps what it needs to come back as it was left.
addEventListener("pagehide", () => {
  const typed = inputs().filter((it) => shown || it.value !== it.defaultValue).map((it) => [it.id, it.value]);
  const panels = [...main.querySelectorAll("details[id]")].map((it) => [it.id, it.open]);
  sessionStorage.setItem(location.pathname, JSON.stringify({ typed, panels, focus: document.activeElement.id, answered: !!shown }));
});
addEventListener("pageshow", () => {
  const left = JSON.parse(sessionStorage.getItem(location.pathname));
  if (!left) return;
  for (const [id, value] of left.typed) if (find(id)) find(id).value = value;
  for (const [id, open] of left.panels) find(id)?.toggleAttribute("open", open);
  find(left.focus)?.focus({ preventScroll: true });
  if (left.answered && find("try")) predict();
});

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
  if (!document.hidden) await refresh();
}
