@echo off
rem Runs one step on Windows: launch.cmd SHELL FILE
rem This file has no blocks in parentheses, because a path such as "Program Files (x86)" would end them.
set "NIGHTLY_STEP_STATE=%~dp0state"
set "NIGHTLY_STEP_WRITER=%~dp0writer.cmd"
if defined NIGHTLY_PYTHON_STARTUP if defined PYTHONPATH set "PYTHONPATH=%NIGHTLY_PYTHON_STARTUP%;%PYTHONPATH%"
if defined NIGHTLY_PYTHON_STARTUP if not defined PYTHONPATH set "PYTHONPATH=%NIGHTLY_PYTHON_STARTUP%"
if defined NIGHTLY_CONTAINER_PATH set "PATH=%NIGHTLY_CONTAINER_PATH%;%PATH%"

rem By default, python.org's installer puts only `py` on PATH. The `python` in WindowsApps may only open the Store.
set "nightwheel_found="
for %%i in (python.exe) do set "nightwheel_found=%%~$PATH:i"
if /i "%nightwheel_found%"=="%LOCALAPPDATA%\Microsoft\WindowsApps\python.exe" set "nightwheel_found="
if defined nightwheel_found goto msvc
for %%i in (py.exe) do set "nightwheel_found=%%~$PATH:i"
if not defined nightwheel_found goto msvc
set "nightwheel_found="
for /f "usebackq delims=" %%i in (`py -c "import sys; print(sys.prefix)"`) do set "nightwheel_found=%%i"
if defined nightwheel_found set "PATH=%nightwheel_found%;%PATH%"

:msvc
if not defined NIGHTLY_MSVC_TARGET goto %1
set "PATH=%PATH%;%ProgramFiles(x86)%\Microsoft Visual Studio\Installer"
set "nightwheel_tools=Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
if "%NIGHTLY_MSVC_TARGET%"=="arm64" set "nightwheel_tools=Microsoft.VisualStudio.Component.VC.Tools.ARM64"
set "nightwheel_found="
for /f "usebackq delims=" %%i in (`vswhere -latest -products * -requires %nightwheel_tools% -property installationPath`) do set "nightwheel_found=%%i\VC\Auxiliary\Build\vcvarsall.bat"
if not defined nightwheel_found goto no_msvc
set "nightwheel_options=amd64"
if /i "%PROCESSOR_ARCHITECTURE%"=="ARM64" set "nightwheel_options=arm64"
if not "%nightwheel_options%"=="%NIGHTLY_MSVC_TARGET%" set "nightwheel_options=%nightwheel_options%_%NIGHTLY_MSVC_TARGET%"
if defined NIGHTLY_MSVC_TOOLSET set "nightwheel_options=%nightwheel_options% -vcvars_ver=%NIGHTLY_MSVC_TOOLSET%"
set "VSCMD_START_DIR=%CD%"
set "VSCMD_SKIP_SENDTELEMETRY=1"
set "nightwheel_platform=%PLATFORM%"
call "%nightwheel_found%" %nightwheel_options%
if errorlevel 1 goto no_msvc
rem vcvarsall.bat sets Platform. A variable keeps the letter case of its name until it is removed, and Bash minds the case.
set "Platform="
set "PLATFORM=%nightwheel_platform%"
rem Without this, setuptools looks for a compiler of its own.
set "DISTUTILS_USE_SDK=1"
goto %1

:cmd
>"%NIGHTLY_STEP_STATE%" echo finished
if exist "%NIGHTLY_STEP_STATE%.failed" del "%NIGHTLY_STEP_STATE%.failed"
call ..\steps\%2
if not "%ERRORLEVEL%"=="0" exit /b %ERRORLEVEL%
if exist "%NIGHTLY_STEP_STATE%.failed" goto failed_pipeline
set /p nightwheel_state=<"%NIGHTLY_STEP_STATE%"
if not "%nightwheel_state:~0,2%"=="un" exit /b 0
echo nightwheel: a line of this step started a batch file, and cmd skipped the lines after it. Put `call` before that line.
exit /b 1

:failed_pipeline
type "%NIGHTLY_STEP_STATE%.failed"
exit /b 1

:pwsh
pwsh -NoProfile -NonInteractive -ExecutionPolicy Bypass -File ..\steps\%2
exit /b %ERRORLEVEL%

:sh
:bash
rem The bash.exe in System32 and in WindowsApps starts WSL, which is another machine. Git brings one that is not on PATH.
set "nightwheel_found="
for %%i in (%1.exe) do set "nightwheel_found=%%~$PATH:i"
if /i "%nightwheel_found%"=="%SystemRoot%\System32\%1.exe" set "nightwheel_found="
if /i "%nightwheel_found%"=="%LOCALAPPDATA%\Microsoft\WindowsApps\%1.exe" set "nightwheel_found="
set "nightwheel_git=%ProgramFiles%\Git\cmd\git.exe"
for %%i in (git.exe) do if not "%%~$PATH:i"=="" set "nightwheel_git=%%~$PATH:i"
for %%i in ("%nightwheel_git%") do set "nightwheel_git=%%~dpi"
if not defined nightwheel_found set "nightwheel_found=%nightwheel_git%..\bin\%1.exe"
if not exist "%nightwheel_found%" set "nightwheel_found=%nightwheel_git%..\..\bin\%1.exe"
if not exist "%nightwheel_found%" set "nightwheel_found=%ProgramFiles%\Git\bin\%1.exe"
if not exist "%nightwheel_found%" goto no_shell
set "nightwheel_options=-e"
if "%1"=="bash" set "nightwheel_options=-e -o pipefail"
"%nightwheel_found%" %nightwheel_options% ../steps/%2
exit /b %ERRORLEVEL%

:no_shell
echo nightwheel: this machine has no %1 for Windows. Install Git for Windows, or set `shell` to "cmd" or "pwsh".
exit /b 127

:no_msvc
echo nightwheel: `msvc` is set, and MSVC %NIGHTLY_MSVC_TOOLSET% for %NIGHTLY_MSVC_TARGET% was not found. Install it with Visual Studio's "Desktop development with C++".
exit /b 127
