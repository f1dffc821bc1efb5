// The views of `streamda start`: its cameras, one camera's regions, and naming pictures.

import {
  addView,
  empty,
  fill,
  get,
  go,
  linkTo,
  openViewsWith,
  stylesheet,
} from "../shell/index.js";
import { nextStep } from "./advice.js";
import { openCameras } from "./cameras.js";
import { openLive } from "./live.js";
import { openNaming } from "./naming.js";

stylesheet(new URL("project.css", import.meta.url));
addView({ name: "cameras", title: "Cameras", nav: "main", order: 10, open: openCameras });
addView({ name: "naming", title: "Pictures", nav: "main", order: 20, open: openNaming });
addView({ name: "live", title: "Live", nav: "camera", order: 10, open: openLive });

// All other views ask the daemon, which runs only once there is a model.
let hasModel = false;
openViewsWith((view, page) => {
  if (hasModel || ["cameras", "naming", "live"].includes(view.name)) return view.open(page);
  page.watch(
    async () => (hasModel = (await get("project/training")).has_model),
    () => {
      if (hasModel) return go(view.name, page.params);
      const text = "This view needs a model. Name a few groups of pictures, and train one.";
      fill(
        page.root,
        empty("There is no model yet", text, nextStep("Name pictures", linkTo("naming"))),
      );
    },
  );
});
