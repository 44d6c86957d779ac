"""The TypeScript and Go clients are tested as their READMEs install them, in other folders."""

import shutil

from tests.clients.harness import CLIENTS, HERE, run


def install_node_project(folder):
    run("npm", "pack", "--pack-destination", folder, cwd=CLIENTS / "typescript")
    (folder / "package.json").write_text('{"private": true, "type": "module"}')
    run("npm", "install", "--prefer-offline", "--ignore-scripts", *folder.glob("*.tgz"), cwd=folder)
    shutil.copy(HERE / "drivers/driver.mjs", folder)
    return folder


def build_go_driver(folder):
    module = "ctxbudget.invalid/ctxbudget"
    shutil.copy(HERE / "drivers/driver.go", folder)
    run("go", "mod", "init", "driver", cwd=folder)
    flags = (f"-require={module}@v0.0.0", f"-replace={module}={CLIENTS / 'go'}")
    run("go", "mod", "edit", *flags, cwd=folder)
    run("go", "mod", "tidy", cwd=folder)
    run("go", "build", cwd=folder)
    return folder / "driver"
