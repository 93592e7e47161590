// The list of messages, which follows its end for as long as the reader has not scrolled away.

import { byId } from "./dom.js";
import { QuestionView } from "./question_view.js";
import { ReplyView } from "./reply_view.js";

const scroller = byId("scroller");
const list = byId("transcript");

export class Transcript {
  views = [];
  #actions;
  #following = true;

  /** `actions` has onEdited(index, message) and onRegenerate(index). */
  constructor(actions) {
    this.#actions = actions;
    let top = 0;
    scroller.onscroll = () => {
      if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 4) this.#following = true;
      else if (scroller.scrollTop < top) this.#following = false;
      top = scroller.scrollTop;
    };
    // What the reader unfolds should stay where it is.
    list.onclick = ({ target }) => {
      if (target.closest("summary")) this.#following = false;
    };
    const observer = new ResizeObserver(() => {
      if (this.#following) scroller.scrollTop = scroller.scrollHeight;
    });
    observer.observe(list);
    observer.observe(scroller);
  }

  /** Keeps the views of the messages that are shown already. `live` is the reply that is being written. */
  show(messages, live) {
    const differing = this.views.findIndex((view, index) => view.message !== messages[index]);
    const hadFocus = list.contains(document.activeElement);
    if (differing >= 0) for (const view of this.views.splice(differing)) view.node.remove();
    for (const message of messages.slice(this.views.length)) {
      const view = this.#view(message, this.views.length, message === live);
      this.views.push(view);
      list.append(view.node);
    }
    if (hadFocus && !list.contains(document.activeElement)) byId("prompt").focus();
    this.#following = true;
    scroller.scrollTop = scroller.scrollHeight;
  }

  #view(message, index, live) {
    if (message.role === "user") return new QuestionView(message, (edited) => this.#actions.onEdited(index, edited));
    const view = new ReplyView(message, () => this.#actions.onRegenerate(index));
    if (!live) {
      view.append(message);
      view.finish();
    }
    return view;
  }

  set busy(busy) {
    list.classList.toggle("busy", busy);
  }
}
