// Runs in each page before its own scripts. It tells when the page has stopped changing, scrolls
// it, and writes it out. tab.py calls the functions of `window.__crawler`.
(() => {
  if (window !== window.top) return;

  // Milliseconds without a change after which a page counts as still.
  const QUIET = 30;
  // A timer is waited for if it is due within so many milliseconds of the last change.
  const TIMEOUT_HORIZON = 2000;
  const INTERVAL_HORIZON = 500;
  const FRAME_HORIZON = 200;
  const LONGEST_WORKER_WAIT = 1000;
  const MOST_SCREENS_A_SCROLL = 50;
  const LEAST_SCROLL_BOX_HEIGHT = 100;

  const now = performance.now.bind(performance);
  const realTimeout = window.setTimeout.bind(window);
  const realFrame = window.requestAnimationFrame.bind(window);
  const sleep = (ms) => new Promise((resolve) => realTimeout(resolve, ms));
  const nextFrame = () => Promise.race([new Promise(realFrame), sleep(FRAME_HORIZON)]);

  // What an earlier page left in this tab must not change this one.
  try {
    localStorage.clear();
    sessionStorage.clear();
  } catch {
    // A page without an origin has no storage.
  }

  // Layout is needed, but nobody looks at the picture, which costs most of a frame.
  const unpainted = new CSSStyleSheet();
  unpainted.replaceSync(":root { opacity: 0 !important }");
  document.adoptedStyleSheets.push(unpainted);

  // Changes.

  let changedAt = 0;
  const observer = new MutationObserver(() => {
    changedAt = now();
  });
  const observe = (root) =>
    observer.observe(root, {
      subtree: true,
      childList: true,
      characterData: true,
      attributeFilter: ["href", "src"],
    });
  observe(document);

  function wrap(owner, name, replacement) {
    const original = owner[name];
    owner[name] = function (...args) {
      return replacement.call(this, (...given) => original.apply(this, given), ...args);
    };
  }

  wrap(Element.prototype, "attachShadow", (attach, options) => {
    const root = attach(options);
    observe(root);
    return root;
  });

  // Timers. Each is kept with the latest time of a change that would make it worth the wait.

  const timers = new Map();
  let isFinished = false;

  function track(setName, clearName, family, horizon, repeats = false) {
    wrap(window, setName, (set, callback, ...rest) => {
      if (typeof callback !== "function") return set(callback, ...rest);
      const delay = Number(rest[0]) || 0;
      const note = () => timers.set(family + id, now() + delay - horizon);
      const id = set(
        (...args) => {
          if (repeats) note();
          else timers.delete(family + id);
          if (!isFinished) callback.apply(window, args);
        },
        ...rest,
      );
      note();
      return id;
    });
    wrap(window, clearName, (clear, id) => {
      timers.delete(family + id);
      clear(id);
    });
  }
  track("setTimeout", "clearTimeout", "timer", TIMEOUT_HORIZON);
  track("setInterval", "clearInterval", "timer", INTERVAL_HORIZON, true);
  track("requestAnimationFrame", "cancelAnimationFrame", "frame", FRAME_HORIZON);
  track("requestIdleCallback", "cancelIdleCallback", "idle", FRAME_HORIZON);

  // A worker cannot be watched, so a timer stands for it until it answers.
  function awaitAnswer(worker) {
    const timer = setTimeout(() => {}, LONGEST_WORKER_WAIT);
    worker.addEventListener("message", () => clearTimeout(timer), { once: true });
  }
  wrap(Worker.prototype, "postMessage", function (post, ...message) {
    awaitAnswer(this);
    return post(...message);
  });
  window.Worker = class extends Worker {
    constructor(...args) {
      super(...args);
      awaitAnswer(this);
    }
  };

  const isTimerAwaited = () => [...timers.values()].some((since) => since <= changedAt);

  // Links that the finished page may not show: in popups, and in lists that drop what is off screen.

  const passingLinks = new Map();
  window.open = (url) => {
    if (url && URL.canParse(url, document.baseURI)) {
      passingLinks.set(new URL(url, document.baseURI).href, "");
    }
    return null;
  };
  if (navigator.serviceWorker) navigator.serviceWorker.register = () => new Promise(() => {});

  function allRoots() {
    const roots = [document];
    for (const root of roots) {
      for (const element of root.querySelectorAll("*")) {
        if (element.shadowRoot) roots.push(element.shadowRoot);
      }
    }
    return roots;
  }
  const findAll = (selector) => allRoots().flatMap((root) => [...root.querySelectorAll(selector)]);

  // A link that a script has taken over may act, so only a plain one is remembered.
  const isPlain = (link) =>
    link.getAttributeNames().every((name) => !/confirm|method|^hx-|^onclick$|^rel$/.test(name));

  function noteLinks() {
    for (const link of findAll("a[href]").filter(isPlain)) {
      passingLinks.set(link.href, link.textContent);
    }
  }

  // Scrolling. It is tried only if something in the page would notice.

  let noticesScrolling = false;
  let watchesVisibility = false;
  wrap(EventTarget.prototype, "addEventListener", (add, type, ...rest) => {
    noticesScrolling ||= type === "scroll" || type === "scrollend";
    return add(type, ...rest);
  });
  wrap(IntersectionObserver.prototype, "observe", (watch, element) => {
    watchesVisibility = true;
    return watch(element);
  });

  const hasMoreBelow = (box) => box.scrollTop + box.clientHeight < box.scrollHeight - 1;
  const isScrollBox = (box) =>
    box.clientHeight >= LEAST_SCROLL_BOX_HEIGHT &&
    hasMoreBelow(box) &&
    /auto|scroll/.test(getComputedStyle(box).overflowY);

  // A page may scroll a box back, as it does with a menu. Only new ground counts.
  const furthest = new WeakMap();
  function scrollOn(box) {
    const before = Math.max(box.scrollTop, furthest.get(box) ?? 0);
    box.scrollTo({ top: before + box.clientHeight, behavior: "instant" });
    furthest.set(box, Math.max(before, box.scrollTop));
    return box.scrollTop > before;
  }

  // Goes down a screen at a time, as far as the page reaches. False if it was at its end.
  async function scroll() {
    const hasHandler = window.onscroll || document.onscroll || document.querySelector("[onscroll]");
    const candidates = findAll("body, body *");
    const isNoticed =
      noticesScrolling || watchesVisibility || hasHandler || candidates.some((box) => box.onscroll);
    if (!isNoticed || !document.scrollingElement) return false;
    const boxes = [document.scrollingElement, ...candidates.filter(isScrollBox)];
    noteLinks();
    let notedAt = now();
    let hasMoved = false;
    for (let step = 0; step < MOST_SCREENS_A_SCROLL; step++) {
      if (!boxes.filter(scrollOn).length) break;
      hasMoved = true;
      await nextFrame();
      await sleep(0);
      if (changedAt > notedAt) {
        noteLinks();
        notedAt = now();
      }
    }
    return hasMoved;
  }

  // True once the page is still, or false if it is not after `longest` milliseconds.
  async function settle(longest, hasHadAnswers) {
    const until = now() + longest;
    if (hasHadAnswers) changedAt = now();
    if (watchesVisibility) await nextFrame();
    do {
      await sleep(Math.max(changedAt + QUIET - now(), QUIET / 3));
      const isQuiet = now() - changedAt >= QUIET;
      if (isQuiet && document.readyState === "complete" && !isTimerAwaited()) return true;
    } while (now() < until);
    return false;
  }

  function markupOf(root) {
    // Scripts may have changed the address, and links go by the new one.
    const base = document.querySelector("base[href]");
    const hasMoved = location.href.split("#")[0] !== openedAt;
    if (hasMoved && base) {
      base.href = document.baseURI;
    } else if (hasMoved && document.head) {
      const added = document.createElement("base");
      added.href = location.href.split("#")[0];
      document.head.prepend(added);
    }
    const shadowRoots = allRoots().slice(1);
    if (!shadowRoots.length) return root.outerHTML;
    const emptyRoot = root.cloneNode(false).outerHTML;
    const startTag = emptyRoot.slice(0, emptyRoot.lastIndexOf("</"));
    return `${startTag}${root.getHTML({ shadowRoots })}</html>`;
  }
  const openedAt = location.href.split("#")[0];

  // The page as it is now. From here on it runs no timer and sends no request.
  function finish(mostCharacters) {
    isFinished = true;
    window.fetch = () => new Promise(() => {});
    XMLHttpRequest.prototype.send = () => {};
    const root = document.documentElement;
    for (const link of findAll("a[href]")) passingLinks.delete(link.href);
    return {
      markup: root ? markupOf(root).slice(0, mostCharacters) : "",
      links: [...passingLinks],
    };
  }

  Object.defineProperty(window, "__crawler", { value: Object.freeze({ settle, scroll, finish }) });
})();
