// The stepper's page. It only shows frames that Python wrote: there is no calculus here.

function start(host, { controls, frames }) {
  if (host.shadowRoot) return;
  const root = host.attachShadow({ mode: "open" });
  root.innerHTML = controls;
  const $ = (id) => root.getElementById(id);
  const svg = readPicture(host.querySelector("img"));
  $("stage").append(svg);
  const alone = "stepgradPage" in document.body.dataset;
  const camera = makeCamera($("stage"), svg, alone);
  const last = frames.length - 1;
  let now = 0;
  let timer = null;

  function show(index) {
    now = Math.max(0, Math.min(last, index));
    const frame = frames[now];
    const states = Object.assign({}, ...frames.slice(0, now + 1).map((f) => f.changes));
    const active = [frame.target, ...(frame.arrows ?? [])];
    for (const [id, [state, text]] of Object.entries(states)) {
      const part = $(id);
      part.dataset.state = state;
      if (active.includes(id)) part.dataset.role = "active";
      else if (id === frame.source) part.dataset.role = "source";
      else delete part.dataset.role;
      const gradient = part.querySelector(".grad");
      if (gradient) gradient.textContent = text;
    }
    svg.dataset.phase = frame.phase;
    host.style.setProperty("--accent", `var(--${frame.phase === "Forward" ? "blue" : "grad"})`);
    $("rows").replaceChildren(...frame.rows.flatMap(([a, b]) => [make("dt", a), make("dd", b)]));
    $("place").textContent = `${frame.phase} ${now + 1} / ${last + 1}`;
    $("slider").value = now;
    $("slider").ariaValueText = $("place").textContent;
    $("first").ariaDisabled = $("back").ariaDisabled = now === 0;
    $("last").ariaDisabled = $("next").ariaDisabled = now === last;
    // Hiding the form would drop the focus, and the keys with it.
    if (!frame.answer && $("quiz").contains(root.activeElement)) $("next").focus();
    $("quiz").hidden = !frame.answer;
    $("guess").value = $("verdict").textContent = "";
    if (now === last || frame.answer) pause();
    camera.follow([frame.target, frame.source].filter(Boolean).map($));
  }

  function go(index) {
    pause();
    show(index);
  }

  function next() {
    go(now + 1);
    if (frames[now].answer) $("guess").focus();
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    $("play").textContent = "Play";
  }

  function play() {
    if (timer) return pause();
    timer = setInterval(() => (host.isConnected ? show(now + 1) : pause()), 1400);
    $("play").textContent = "Pause";
    show(now === last ? 0 : now + 1);
  }

  // Go to the next step that computes this box or adds to its gradient, or else to its first.
  function jump(id) {
    const about = [...frames.keys()].filter((k) => frames[k].target === id && !frames[k - 1]?.answer);
    if (about.length) go(about.find((k) => k > now) ?? about[0]);
    else camera.follow([$(id)]);
  }

  function check(event) {
    event.preventDefault();
    const [answer, slack] = frames[now].answer;
    const guess = readNumber($("guess").value);
    if (Math.abs(guess - answer) <= slack) {
      go(now + 1);
      $("verdict").textContent = "✓ Right.";
    } else if (Number.isNaN(guess)) $("verdict").textContent = "Type a number, such as -0.25 or 1/4.";
    else $("verdict").textContent = "✗ Not yet. Try again.";
  }

  const actions = {
    first: () => go(0), back: () => go(now - 1), next, last: () => go(last), play, reveal: next,
    in: () => camera.zoom(1.25), out: () => camera.zoom(0.8), fit: camera.fit,
  };
  const keys = {
    Home: "first", ArrowLeft: "back", ArrowRight: "next", End: "last", " ": "play",
    "+": "in", "=": "in", "-": "out", 0: "fit",
  };
  const pans = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

  function press(event) {
    const { key } = event;
    const on = event.composedPath()[0];
    if (event.ctrlKey || event.metaKey || event.altKey || on === $("jump")) return;
    // JupyterLab cancels what Enter would do by itself, so that is done here too.
    if (key === "Enter" && on === $("guess")) $("quiz").requestSubmit();
    else if (key === "Enter" && on.tagName === "BUTTON") on.click();
    else if (on === $("guess") && (on.value || !key.startsWith("Arrow"))) return;
    else if (key === " " && on.tagName === "BUTTON") return;
    else if (event.shiftKey && pans[key]) camera.pan(...pans[key]);
    else if (keys[key]) actions[keys[key]]();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
  (alone ? document : root).addEventListener("keydown", press);
  $("slider").max = last;
  $("slider").oninput = () => go(Number($("slider").value));
  $("quiz").onsubmit = check;
  $("quiz").parentElement.hidden = !frames.some((frame) => frame.answer);
  for (const box of svg.querySelectorAll(".node")) {
    const title = [...box.querySelectorAll(".title")].map((line) => line.textContent).join(" ");
    $("jump").append(new Option(title, box.id));
    box.onclick = () => camera.dragged() || jump(box.id);
  }
  $("jump").onchange = () => $("jump").value && jump($("jump").value);
  $("jump").onblur = () => ($("jump").value = "");
  show(0);
}

function make(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Read "−0.25", "0,25", "1e-5" or "1/4". Anything else is NaN.
function readNumber(text) {
  const parts = text.replaceAll("−", "-").replaceAll(",", ".").split("/");
  if (parts.length > 2 || parts.some((part) => !part.trim())) return NaN;
  return Number(parts[0]) / Number(parts[1] ?? 1);
}

// The still picture is the only copy of the drawing, which keeps a notebook small.
function readPicture(img) {
  const bytes = Uint8Array.from(atob(img.src.split(",")[1]), (c) => c.charCodeAt(0));
  const text = new TextDecoder().decode(bytes);
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  for (const part of svg.querySelectorAll("style, title")) part.remove();
  svg.removeAttribute("style");
  return svg;
}

// Shows the whole graph if its text stays readable, and else the part where the action is.
function makeCamera(stage, svg, alone) {
  const { width, height } = svg.viewBox.baseVal;
  const origin = svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
  svg.setAttribute("width", width);
  svg.setAttribute("height", height);
  let [x, y, scale] = [0, 0, 1];
  let watched = [];
  let dragged = false;
  let chosen = false; // whether the reader has set the zoom

  const whole = () => Math.min(stage.clientWidth / width, stage.clientHeight / height, 1.6);
  const within = (at, size, room) =>
    size <= room ? (room - size) / 2 : Math.min(0, Math.max(room - size, at));

  function place(glide) {
    x = within(x, width * scale, stage.clientWidth);
    y = within(y, height * scale, stage.clientHeight);
    svg.classList.toggle("glide", glide);
    svg.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  // Move along one axis, if need be, to show all the spans, or failing that the first.
  function reveal(at, spans, room) {
    let [low, high] = [Math.min(...spans.flat()) * scale, Math.max(...spans.flat()) * scale];
    if (high - low > room) [low, high] = spans[0].map((end) => end * scale);
    return at + low >= 20 && at + high <= room - 20 ? at : (room - low - high) / 2;
  }

  function follow(boxes, glide = true) {
    watched = boxes;
    if (boxes.length) {
      const spans = (start, size, shift) =>
        boxes.map((box) => {
          const rect = box.querySelector("rect");
          const low = rect[start].baseVal.value + shift;
          return [low, low + rect[size].baseVal.value];
        });
      x = reveal(x, spans("x", "width", origin.e), stage.clientWidth);
      y = reveal(y, spans("y", "height", origin.f), stage.clientHeight);
    }
    place(glide);
  }

  function zoom(factor, atX = stage.clientWidth / 2, atY = stage.clientHeight / 2) {
    const to = Math.max(whole(), Math.min(4, scale * factor));
    [x, y] = [atX - ((atX - x) * to) / scale, atY - ((atY - y) * to) / scale];
    [scale, chosen] = [to, true];
    place(false);
  }

  function pan(dx, dy) {
    [x, y] = [x + dx, y + dy];
    place(false);
  }

  function resize() {
    if (!stage.clientWidth) return; // not on the screen yet
    const most = alone ? Math.max(300, innerHeight - stage.offsetTop - 20) : 480;
    const across = Math.max(0.8, Math.min(stage.clientWidth / width, 1.6));
    stage.style.height = `${Math.min(most, Math.ceil(height * across))}px`;
    if (!chosen) scale = whole() >= 0.7 ? whole() : 0.9;
    follow(watched, false);
  }

  new ResizeObserver(() => requestAnimationFrame(resize)).observe(stage);
  resize();
  stage.onpointerdown = () => (dragged = false);
  stage.onpointermove = (event) => {
    if (event.buttons !== 1 || (!dragged && Math.hypot(event.movementX, event.movementY) < 2)) return;
    dragged = true;
    stage.setPointerCapture(event.pointerId);
    pan(event.movementX, event.movementY);
  };
  // The wheel alone still scrolls the notebook. A pinch arrives as the wheel with Ctrl.
  stage.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    const { left, top } = stage.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  }, { passive: false });

  return {
    follow, pan, dragged: () => dragged, fit: () => zoom(0),
    zoom: (factor) => { zoom(factor); follow(watched, false); },
  };
}
