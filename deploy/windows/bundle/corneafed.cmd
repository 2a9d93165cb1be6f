@echo off
rem The corneafed command. The state is kept outside this folder, so that a new bundle finds it.
setlocal
if not defined CORNEAFED_STATE set "CORNEAFED_STATE=%LOCALAPPDATA%\corneafed"
"%~dp0python\python.exe" -m corneafed %*
exit /b %errorlevel%
