@echo off
rem Runs a tool, as the script beside this one does.
setlocal
if defined SKILLWAY_BIN goto run
set SKILLWAY_BIN=skillway
where skillway >nul 2>nul && goto run
echo This skill needs Skillway. Install it, and put it on PATH or set SKILLWAY_BIN. 1>&2
exit /b 3
:run
"%SKILLWAY_BIN%" call --skill "docs" %*
exit /b %ERRORLEVEL%
