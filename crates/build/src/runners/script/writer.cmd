@echo off
rem Runs a command that writes into a pipeline, and leaves a file for launch.cmd if it fails: writer.cmd COMMAND...
call %*
if not "%ERRORLEVEL%"=="0" >"%NIGHTLY_STEP_STATE%.failed" echo nightwheel: a command inside a pipeline exited with code %ERRORLEVEL%.
