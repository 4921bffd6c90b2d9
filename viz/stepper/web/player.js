// Which frame is shown: the buttons, the slider and Play, and the frame's words.

const FRAME_TIME = 1400; // milliseconds, under Play

function makePlayer($, frames) {
  const last = frames.length - 1;
  const listeners = [];
  let now = 0;
  let timer = null;

  function show(index) {
    now = Math.max(0, Math.min(last, index));
    const frame = frames[now];
    writeRows($("rows"), frame.rows);
    $("place").textContent = `${frame.phase} ${now + 1} / ${last + 1}`;
    $("slider").value = now;
    $("slider").ariaValueText = $("place").textContent;
    $("first").ariaDisabled = $("back").ariaDisabled = now === 0;
    $("last").ariaDisabled = $("next").ariaDisabled = now === last;
    if (now === last || frame.question) pause();
    for (const listener of listeners) listener(frame, now);
  }

  function go(index) {
    pause();
    show(index);
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    $("play").textContent = "Play";
  }

  function play() {
    if (timer) return pause();
    timer = setInterval(() => ($("play").isConnected ? show(now + 1) : pause()), FRAME_TIME);
    $("play").textContent = "Pause";
    show(now === last ? 0 : now + 1);
  }

  // Go to the next frame that computes this box or adds to its gradient, or else to its first.
  function jump(id) {
    const isAbout = (k) => frames[k].target === id && !frames[k - 1]?.question;
    const about = [...frames.keys()].filter(isAbout);
    if (about.length) go(about.find((k) => k > now) ?? about[0]);
    return about.length > 0;
  }

  // Have a function called with this frame, and then with each that is shown.
  function onShow(listener) {
    listeners.push(listener);
    listener(frames[now], now);
  }

  $("slider").max = last;
  $("slider").oninput = () => go(Number($("slider").value));
  show(0);
  return {
    jump,
    pause,
    onShow,
    actions: {
      first: () => go(0),
      back: () => go(now - 1),
      next: () => go(now + 1),
      last: () => go(last),
      play,
    },
  };
}

function writeRows(list, rows) {
  const make = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
  list.replaceChildren(...rows.flatMap(([label, text]) => [make("dt", label), make("dd", text)]));
}
